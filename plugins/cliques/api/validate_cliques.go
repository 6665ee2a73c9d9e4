package api

import (
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func (v *validator) checkCliques() {
	names, roles := map[string]bool{}, map[string]bool{}
	for i := range v.template.Cliques {
		clique, path := &v.template.Cliques[i], cliquePath(i)
		if v.checkDNSLabel(path.Child("name"), clique.Name) {
			v.unique(names, path.Child("name"), clique.Name, "another clique has this name; rename one")
		}
		v.checkLabels(path.Child("labels"), clique.Labels)
		v.checkAnnotations(path.Child("annotations"), clique.Annotations)

		spec := path.Child("spec")
		if role := clique.Spec.RoleName; utf8.RuneCountInString(role) > maxRoleNameLength {
			v.forbidden(spec.Child("roleName"), "has more than %d characters; shorten it", maxRoleNameLength)
		} else if strings.TrimSpace(role) != "" {
			v.unique(roles, spec.Child("roleName"), role, "another clique has this role name; change it or leave it out")
		}
		v.checkCliqueSize(spec, clique)
		v.checkPodSpec(spec.Child("podSpec"), &clique.Spec.PodSpec)
		if first := &v.template.Cliques[0]; clique.SchedulerName() != first.SchedulerName() {
			v.invalid(spec.Child("podSpec", "schedulerName"), clique.SchedulerName(),
				"clique %q uses %q, and one scheduler must place the whole gang; give every clique the same name", first.Name, first.SchedulerName())
		}
	}
}

func (v *validator) checkCliqueSize(path *field.Path, clique *CliqueTemplate) {
	if clique.Spec.Replicas < 0 {
		v.invalid(path.Child("replicas"), clique.Spec.Replicas, "is negative; give 1 or more")
		return
	}
	v.checkMinAvailable(path, clique.MinAvailable(), clique.Size())
	scaling := clique.Spec.AutoScalingConfig
	if scaling == nil {
		return
	}
	path = path.Child("autoScalingConfig")
	if group := v.template.GroupOf(clique.Name); group != nil {
		v.forbidden(path, "the clique scales with its group %q; use that group's scaleConfig instead", group.Name)
		return
	}
	if v.checkAutoscaling(path, scaling, clique.MinAvailable()) && scaling.MaxReplicas < clique.Size() {
		v.invalid(path.Child("maxReplicas"), scaling.MaxReplicas, "is less than replicas (%d); raise it or lower replicas", clique.Size())
	}
}

func (v *validator) checkMinAvailable(parent *field.Path, minAvailable, replicas int32) {
	switch path := parent.Child("minAvailable"); {
	case minAvailable < 1:
		v.invalid(path, minAvailable, "is less than 1; give a number from 1 to replicas (%d), or leave it out", replicas)
	case minAvailable > replicas:
		v.invalid(path, minAvailable, "is more than replicas (%d), so the gang could never start; lower it or raise replicas", replicas)
	}
}

// checkAutoscaling reports whether maxReplicas passed. An absent minReplicas
// means replicas, which has been compared with minAvailable already.
func (v *validator) checkAutoscaling(path *field.Path, scaling *AutoScalingConfig, minAvailable int32) bool {
	for i := range scaling.Metrics {
		if scaling.Metrics[i].Type == "" {
			v.required(path.Child("metrics").Index(i).Child("type"), "name the metric's source, such as Resource or Pods")
		}
	}
	if minimum := scaling.MinReplicas; minimum != nil && *minimum < minAvailable {
		v.invalid(path.Child("minReplicas"), *minimum, "is less than minAvailable (%d), so scaling down would break the gang; raise it or lower minAvailable", minAvailable)
	}
	switch minimum := ptr.Deref(scaling.MinReplicas, 1); {
	case scaling.MaxReplicas < 1:
		v.required(path.Child("maxReplicas"), "give the most replicas that autoscaling may ask for, 1 or more")
	case scaling.MaxReplicas < minimum:
		v.invalid(path.Child("maxReplicas"), scaling.MaxReplicas, "is less than minReplicas (%d); raise it or lower minReplicas", minimum)
	default:
		return true
	}
	return false
}

func (v *validator) checkGroups() {
	names, members := map[string]bool{}, map[string]bool{}
	for i := range v.template.ScalingGroups {
		group, path := &v.template.ScalingGroups[i], groupPath(i)
		if v.checkDNSLabel(path.Child("name"), group.Name) {
			v.unique(names, path.Child("name"), group.Name, "another scaling group has this name; rename one")
		}
		v.checkAnnotations(path.Child("annotations"), group.Annotations)
		checkEnum(v, path.Child("annotations").Key(AnnotationGangRestart), group.Annotations[AnnotationGangRestart], "on", "off", "true", "false")
		v.checkMembers(path.Child("cliqueNames"), group.CliqueNames, members)
		if group.Size() < 1 {
			v.invalid(path.Child("replicas"), group.Size(), "is less than 1; give 1 or more, or leave it out")
		} else {
			v.checkMinAvailable(path, group.BaseCopies(), group.Size())
		}
		if group.ScaleConfig != nil {
			v.checkAutoscaling(path.Child("scaleConfig"), group.ScaleConfig, group.BaseCopies())
		}
	}
}

func (v *validator) checkMembers(path *field.Path, names []string, taken map[string]bool) {
	if len(names) == 0 {
		v.required(path, "list the cliques that scale together, or remove the group")
	}
	if !v.atMost(path, len(names), maxGroupMembers, "split the group") {
		return
	}
	for i, name := range names {
		if v.checkReference(path.Index(i), name, "clique of this set", v.cliqueNames()) {
			v.unique(taken, path.Index(i), name, "a clique can be in only one scaling group, and only once; remove this entry")
		}
	}
}

func (v *validator) cliqueNames() []string {
	names := make([]string, len(v.template.Cliques))
	for i := range names {
		names[i] = v.template.Cliques[i].Name
	}
	return names
}

func (v *validator) groupNames() []string {
	names := make([]string, len(v.template.ScalingGroups))
	for i := range names {
		names[i] = v.template.ScalingGroups[i].Name
	}
	return names
}
