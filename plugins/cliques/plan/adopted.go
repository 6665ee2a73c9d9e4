package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// annotationAdopted, on a clique that upstream's operator made, says THEIRS=OURS
// for two hashes of the same template. Its pods then count as current as they are.
const annotationAdopted = "grove.io/adopted-hash"

// alias returns the value of annotationAdopted, worked out if the clique has not been written since the take-over.
func (l *Layout) alias(c *Clique) string {
	live := l.Live(c)
	if live == nil {
		return ""
	}
	theirs := live.Labels[api.LabelTemplateHash]
	if !strings.HasPrefix(theirs, hashPrefix) && l.upToDate(c, live) {
		// Upstream knows nothing of a restart that was asked for since.
		before := *l.Set
		before.Annotations = kube.Without(before.Annotations, api.AnnotationRestartedAt, api.AnnotationRoleRestartedAt)
		return theirs + "=" + TemplateHash(&before, c.Template)
	}
	return live.Annotations[annotationAdopted]
}

// upToDate reports whether a clique of upstream's is made from the template that the set has now.
func (l *Layout) upToDate(c *Clique, live *api.PodClique) bool {
	status := &l.Set.Status
	rolled := status.UpdateProgress == nil || status.UpdateProgress.UpdateEndedAt != nil
	if rolled && ptr.Deref(status.ObservedGeneration, 0) == l.Set.Generation && !strings.HasPrefix(status.CurrentGenerationHash, hashPrefix) {
		return true
	}
	template := &l.Set.Spec.Template
	return includes(live.Labels, c.Template.Labels) && includes(live.Annotations, c.Template.Annotations) &&
		canonical(withoutAdditions(defaultedPodSpec(template, &live.Spec.PodSpec))) == canonical(withoutAdditions(defaultedPodSpec(template, &c.Template.Spec.PodSpec)))
}

// includes overlooks Grove's own keys, which win a clash or are dropped.
func includes(all, some map[string]string) bool {
	for key, value := range some {
		if all[key] != value && !strings.HasPrefix(key, "grove.io/") && !strings.HasPrefix(key, "app.kubernetes.io/") {
			return false
		}
	}
	return true
}

// withoutAdditions strips what either operator adds to a template on its way into a clique.
func withoutAdditions(spec *corev1.PodSpec) *corev1.PodSpec {
	spec.SchedulerName, spec.ResourceClaims = "", nil
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Resources.Claims = nil
			containers[i].Env = slices.DeleteFunc(containers[i].Env, func(v corev1.EnvVar) bool { return strings.HasPrefix(v.Name, "GROVE_PC") })
		}
	}
	return spec
}

func (c *Clique) translate(hash string) string {
	if theirs, ours, ok := strings.Cut(c.alias, "="); ok && hash == theirs {
		return ours
	}
	return hash
}

func (l *Layout) podHash(c *Clique, pod *corev1.Pod) string {
	return c.translate(pod.Labels[api.LabelTemplateHash])
}

// cliqueHash is that of the template from which the clique makes pods now.
func (l *Layout) cliqueHash(c *Clique) string {
	return c.translate(l.Observed.Cliques[c.Name].Labels[api.LabelTemplateHash])
}

// legacyRole returns upstream's Role while an adopted pod mounts the token that
// goes with it, since a node's restart runs that pod's init container again. Otherwise it returns nil.
func (l *Layout) legacyRole() *rbacv1.Role {
	role := l.Observed.Roles[roleName(l.Set)]
	if role == nil || !isLegacyRole(role) {
		return nil
	}
	for _, pods := range l.Observed.Pods {
		if slices.ContainsFunc(pods, MountsLegacyToken) {
			return role
		}
	}
	for s := range l.others() {
		if s.legacyToken {
			return role
		}
	}
	return nil
}

// MountsLegacyToken reports whether a pod has the Secret with which upstream's init container reads its parents.
func MountsLegacyToken(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Secret != nil && v.Secret.SecretName == kube.JobOf(pod)+"-ic-sat"
	})
}

// TakenOver reports whether the set's status is still upstream's, by which alias knows the cliques to be current.
func TakenOver(set *api.PodCliqueSet) bool {
	return set.Status.CurrentGenerationHash != "" && !strings.HasPrefix(set.Status.CurrentGenerationHash, hashPrefix)
}

// isLegacyRole tells upstream's Role, which reads pods, from ours of the same name.
func isLegacyRole(role *rbacv1.Role) bool {
	return slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods") })
}

// RetireLegacyRole takes upstream's Role out of the observed children once no pod needs it, and
// returns it, or nil. It must be deleted rather than changed, because it owns the token Secret.
func (l *Layout) RetireLegacyRole() *rbacv1.Role {
	role := l.Observed.Roles[roleName(l.Set)]
	if role == nil || !isLegacyRole(role) || l.legacyRole() != nil {
		return nil
	}
	delete(l.Observed.Roles, role.Name)
	return role
}
