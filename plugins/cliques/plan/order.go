package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// addWaiter holds the pod's containers back until its parents are ready.
func (l *Layout) addWaiter(spec *corev1.PodSpec, c *Clique, image string) {
	var args []string
	for _, parent := range l.Parents(c) {
		if parent.Minimum > 0 {
			args = append(args, fmt.Sprintf("--podcliques=%s:%d", parent.Name, parent.Minimum))
		}
	}
	if len(args) > 0 {
		podspec.AddWaiter(spec, image, append(args, "--gang="+c.Gang.Name))
	}
}

// UnreadyParents returns the parents that have less than their minimum ready.
func (l *Layout) UnreadyParents(c *Clique) []*Clique {
	return slices.DeleteFunc(l.Parents(c), (*Clique).Available)
}

// dependants names the ServiceAccounts of the cliques that have parents.
func (l *Layout) dependants() []string {
	var accounts []string
	template := &l.Set.Spec.Template
	for i := range template.Cliques {
		if c := &template.Cliques[i]; len(template.Parents(c.Name)) > 0 {
			accounts = append(accounts, cmp.Or(c.Spec.PodSpec.ServiceAccountName, c.Spec.PodSpec.DeprecatedServiceAccount, "default"))
		}
	}
	slices.Sort(accounts)
	return slices.Compact(accounts)
}

func (l *Layout) roleName() string { return "grove.io:pcs:" + l.Set.Name }

// WantedRoles lets the init container watch its parents. It names no clique, so it need not change as the set scales.
func (l *Layout) WantedRoles() []*rbacv1.Role {
	if len(l.dependants()) == 0 {
		return nil
	}
	return []*rbacv1.Role{{
		ObjectMeta: l.childMeta(l.roleName(), "pod-role", nil),
		Rules:      []rbacv1.PolicyRule{kube.Rule(api.Group, "podcliques", "get list watch")},
	}}
}

// UpdateRole restores the rules.
func UpdateRole(live, wanted *rbacv1.Role) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	live.Rules = wanted.Rules
}

// WantedBindings grants that Role to the ServiceAccounts that the waiting pods run as.
func (l *Layout) WantedBindings() []*rbacv1.RoleBinding {
	var subjects []rbacv1.Subject
	for _, account := range l.dependants() {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: l.Set.Namespace, Name: account})
	}
	if len(subjects) == 0 {
		return nil
	}
	return []*rbacv1.RoleBinding{{
		ObjectMeta: l.childMeta(l.roleName(), "pod-role-binding", nil),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: l.roleName()},
		Subjects:   subjects,
	}}
}

// UpdateBinding follows a change of ServiceAccount.
func UpdateBinding(live, wanted *rbacv1.RoleBinding) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	live.Subjects = wanted.Subjects
}
