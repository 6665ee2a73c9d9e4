package api

import (
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (v *validator) checkPace(pace *RollingUpdate) {
	if pace == nil {
		return
	}
	path := field.NewPath("spec", "updateStrategy", "rollingUpdate")
	unavailable, surge := v.checkShare(path.Child("maxUnavailable"), pace.MaxUnavailable, 1), v.checkShare(path.Child("maxSurge"), pace.MaxSurge, 0)
	if unavailable == 0 && surge == 0 {
		v.invalid(path.Child("maxUnavailable"), pace.MaxUnavailable.String(), "lets nothing be replaced while maxSurge is 0; raise one of them")
	}
}

// checkShare returns the count, or the percentage as a number.
func (v *validator) checkShare(path *field.Path, share *intstr.IntOrString, fallback int) int {
	if share == nil {
		return fallback
	}
	value, err := intstr.GetScaledValueFromIntOrPercent(share, 100, false)
	if err != nil || value < 0 || (share.Type == intstr.String && value > 100) {
		v.invalid(path, share.String(), "is neither a count nor a percentage; write it as 2 or 25%%")
		return -1
	}
	return value
}

// UpdateWarnings names the edits of a stored set that do not do what they seem to.
func (s *PodCliqueSet) UpdateWarnings(stored *PodCliqueSet) []Warning {
	var warnings []Warning
	resized := func(path *field.Path, role string) {
		warnings = append(warnings, Warning{path, "sizes only what is created from now on; resize what runs with kubectl grove job scale " + s.Name + " --role " + role})
	}
	for i := range s.Spec.Template.Cliques {
		clique := &s.Spec.Template.Cliques[i]
		if old := stored.Spec.Template.Clique(clique.Name); old != nil && old.Size() != clique.Size() {
			resized(cliquePath(i).Child("spec", "replicas"), clique.Name)
		}
	}
	for i := range s.Spec.Template.ScalingGroups {
		group := &s.Spec.Template.ScalingGroups[i]
		if old := stored.Spec.Template.Group(group.Name); old != nil && old.Size() != group.Size() {
			resized(groupPath(i).Child("replicas"), group.Name)
		}
	}
	return warnings
}
