package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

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
	accounts := sets.New[string]()
	template := &l.Set.Spec.Template
	for i := range template.Cliques {
		if c := &template.Cliques[i]; len(template.Parents(c.Name)) > 0 {
			accounts.Insert(cmp.Or(c.Spec.PodSpec.ServiceAccountName, c.Spec.PodSpec.DeprecatedServiceAccount, "default"))
		}
	}
	// Pods of an earlier template may run as another, and run their init container again when their node restarts.
	for _, c := range l.Cliques {
		for _, pod := range c.Pods {
			accounts.Insert(waiterAccount(pod))
		}
	}
	for s := range l.others() {
		accounts.Insert(s.accounts...)
	}
	return sets.List(accounts.Delete(""))
}

// waiterAccount names the ServiceAccount that a pod's init container of ours runs as, or returns "".
func waiterAccount(pod *corev1.Pod) string {
	if !podspec.HasWaiter(&pod.Spec) || !strings.HasPrefix(pod.Labels[api.LabelTemplateHash], hashPrefix) {
		return ""
	}
	return cmp.Or(pod.Spec.ServiceAccountName, "default")
}

func roleName(set *api.PodCliqueSet) string { return "grove.io:pcs:" + set.Name }

// ownRoleName steps aside while upstream's Role of the usual name is in use.
func (l *Layout) ownRoleName() string {
	if l.legacyRole() != nil {
		return roleName(l.Set) + ":order"
	}
	return roleName(l.Set)
}

// WantedRoles lets the init container watch its parents. It names no clique, so it need not change as the set scales.
func (l *Layout) WantedRoles() []*rbacv1.Role {
	var roles []*rbacv1.Role
	if legacy := l.legacyRole(); legacy != nil {
		roles = append(roles, legacy)
	}
	if len(l.dependants()) == 0 {
		return roles
	}
	return append(roles, &rbacv1.Role{
		ObjectMeta: l.childMeta(l.ownRoleName(), "pod-role", nil),
		Rules:      []rbacv1.PolicyRule{kube.Rule(api.Group, "podcliques", "get list watch")},
	})
}

// UpdateRole restores the rules.
func UpdateRole(live, wanted *rbacv1.Role) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	live.Rules = wanted.Rules
}

// WantedBindings grants that Role to the ServiceAccounts that the waiting pods run as.
func (l *Layout) WantedBindings() []*rbacv1.RoleBinding {
	var bindings []*rbacv1.RoleBinding
	if legacy := l.Observed.Bindings[roleName(l.Set)]; legacy != nil && l.legacyRole() != nil {
		bindings = append(bindings, legacy)
	}
	var subjects []rbacv1.Subject
	for _, account := range l.dependants() {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: l.Set.Namespace, Name: account})
	}
	if len(subjects) == 0 {
		return bindings
	}
	name := l.ownRoleName()
	return append(bindings, &rbacv1.RoleBinding{
		ObjectMeta: l.childMeta(name, "pod-role-binding", nil),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects:   subjects,
	})
}

// UpdateBinding follows a change of ServiceAccount.
func UpdateBinding(live, wanted *rbacv1.RoleBinding) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	live.Subjects = wanted.Subjects
}
