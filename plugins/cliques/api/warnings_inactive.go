package api

import "k8s.io/apimachinery/pkg/util/validation/field"

// inactiveFieldWarnings covers the fields that are stored, but that this version does not act on.
func (s *PodCliqueSet) inactiveFieldWarnings() []Warning {
	const (
		noPreference = "this version ignores preferred packing, so the pods may land anywhere"
		noPacking    = "this version cannot pack pods, and never weakens a requirement, so the gang will wait; remove the field to run without it"
	)
	var warnings []Warning
	warnIf := func(used bool, path *field.Path, text string) {
		if used {
			warnings = append(warnings, Warning{path, text})
		}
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
