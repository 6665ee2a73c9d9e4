package api

import "k8s.io/apimachinery/pkg/util/validation/field"

// inactiveFieldWarnings covers the fields that are stored, but that this version does not act on.
func (s *PodCliqueSet) inactiveFieldWarnings() []Warning {
	const (
		noAutoscaler = "this version creates no autoscaler; scale by hand, or create a HorizontalPodAutoscaler yourself"
		noClaims     = "this version makes no claims from it; list the pods' claims in podSpec.resourceClaims"
		noPreference = "this version ignores preferred packing, so the pods may land anywhere"
		noPacking    = "this version cannot pack pods, and never weakens a requirement, so the gang will wait; remove the field to run without it"
	)
	var warnings []Warning
	warnIf := func(used bool, path *field.Path, text string) {
		if used {
			warnings = append(warnings, Warning{path, text})
		}
	}
	template := &s.Spec.Template

	for i := range template.Cliques {
		warnIf(template.Cliques[i].Spec.AutoScalingConfig != nil, cliquePath(i).Child("spec", "autoScalingConfig"), noAutoscaler)
	}
	for i := range template.ScalingGroups {
		warnIf(template.ScalingGroups[i].ScaleConfig != nil, groupPath(i).Child("scaleConfig"), noAutoscaler)
	}

	warnIf(len(template.ResourceClaimTemplates) > 0, templatePath().Child("resourceClaimTemplates"), noClaims)
	warnIf(len(template.ResourceSharing) > 0, templatePath().Child("resourceSharing"), noClaims)
	for i := range template.Cliques {
		warnIf(len(template.Cliques[i].ResourceSharing) > 0, cliquePath(i).Child("resourceSharing"), noClaims)
	}
	for i := range template.ScalingGroups {
		warnIf(len(template.ScalingGroups[i].ResourceSharing) > 0, groupPath(i).Child("resourceSharing"), noClaims)
	}
	for level := range s.declaringLevels() {
		group := level.annotations[AnnotationMNNVLGroup]
		warnIf(group != "" && group != mnnvlOptOut, level.annotationsPath.Key(AnnotationMNNVLGroup), noClaims)
	}

	for level := range s.declaringLevels() {
		if constraint := level.constraint; constraint != nil {
			path, pack := level.constraintPath(), constraint.Pack
			warnIf(constraint.PackDomain != "", path.Child("packDomain"), noPacking)
			warnIf(pack != nil && pack.Required != "", path.Child("pack", "required"), noPacking)
			warnIf(pack != nil && pack.Preferred != "", path.Child("pack", "preferred"), noPreference)
		}
	}
	return warnings
}
