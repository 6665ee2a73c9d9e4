package api

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ConditionLevelsUnavailable is False while the set's ClusterTopologyBinding has every domain that the set names.
const ConditionLevelsUnavailable = "TopologyLevelsUnavailable"

// The reasons of ConditionLevelsUnavailable.
const (
	ReasonLevelsAvailable     = "AllClusterTopologyLevelsAvailable"
	ReasonLevelsUnavailable   = "ClusterTopologyLevelsUnavailable"
	ReasonTopologyNotFound    = "ClusterTopologyNotFound"
	ReasonTopologyNameMissing = "TopologyNameMissing"
	ReasonTopologyDisabled    = "TopologyAwareSchedulingDisabled"
)

// Preferred is the domain to share if they fit; empty for none.
func (c *TopologyConstraint) Preferred() Domain {
	if c == nil || c.Pack == nil {
		return ""
	}
	return c.Pack.Preferred
}

// TopologyName is the binding that the set's constraints name, or "". In a valid set they all agree.
func (s *PodCliqueSet) TopologyName() string {
	for level := range s.declaringLevels() {
		if level.constraint != nil && level.constraint.TopologyName != "" {
			return level.constraint.TopologyName
		}
	}
	return ""
}

// Domains lists, once each, the domains that the set requires and those that it only prefers.
func (s *PodCliqueSet) Domains() (required, preferred []Domain) {
	for level := range s.declaringLevels() {
		required, preferred = append(required, level.constraint.Required()), append(preferred, level.constraint.Preferred())
	}
	tidy := func(domains, except []Domain) []Domain {
		slices.Sort(domains)
		return slices.DeleteFunc(slices.Compact(domains), func(d Domain) bool { return d == "" || slices.Contains(except, d) })
	}
	required = tidy(required, nil)
	return required, tidy(preferred, required)
}

// Constrained reports whether any part of the set has a topologyConstraint.
func (s *PodCliqueSet) Constrained() bool {
	required, preferred := s.Domains()
	return len(required)+len(preferred) > 0
}

// packField is pack.required or pack.preferred.
type packField struct {
	name string
	of   func(*TopologyConstraint) Domain
}

func packFields() []packField {
	return []packField{{"required", (*TopologyConstraint).Required}, {"preferred", (*TopologyConstraint).Preferred}}
}

// ValidateDomains checks that the set names only the given domains, which are its binding's.
func (s *PodCliqueSet) ValidateDomains(domains []string) field.ErrorList {
	var errs field.ErrorList
	for level := range s.declaringLevels() {
		for _, f := range packFields() {
			if domain := string(f.of(level.constraint)); domain != "" && !slices.Contains(domains, domain) {
				errs = append(errs, field.Invalid(level.constraintPath().Child("pack", f.name), domain,
					fmt.Sprintf("topology %s has no such level; choose among %s", s.TopologyName(), strings.Join(domains, ", "))))
			}
		}
	}
	return errs
}

// ValidateNesting checks that no part asks for a wider domain than what encloses it. The domains go from the widest.
func (s *PodCliqueSet) ValidateNesting(domains []string) field.ErrorList {
	var errs field.ErrorList
	for level := range s.declaringLevels() {
		parents := []*TopologyConstraint{s.Spec.Template.TopologyConstraint}
		if level.group != nil {
			parents = append(parents, level.group.TopologyConstraint)
		}
		for _, f := range packFields() {
			own := f.of(level.constraint)
			if i := slices.IndexFunc(parents, func(p *TopologyConstraint) bool { return wider(domains, own, f.of(p)) }); i >= 0 {
				errs = append(errs, field.Invalid(level.constraintPath().Child("pack", f.name), string(own),
					fmt.Sprintf("is wider than the %s that encloses it; name %[1]s or a narrower level of %s", f.of(parents[i]), strings.Join(domains, " > "))))
			}
		}
	}
	return errs
}

// DomainWarnings finds the preferences that their own requirement makes pointless. The domains go from the widest.
func (s *PodCliqueSet) DomainWarnings(domains []string) []Warning {
	var warnings []Warning
	for level := range s.declaringLevels() {
		if c := level.constraint; wider(domains, c.Preferred(), c.Required()) {
			warnings = append(warnings, Warning{
				level.constraintPath().Child("pack", "preferred"),
				fmt.Sprintf("has no effect, since one %s is required and lies within one %s; prefer a narrower level", c.Required(), c.Preferred()),
			})
		}
	}
	return warnings
}

// wider is false unless both domains are known.
func wider(domains []string, a, b Domain) bool {
	depth := slices.Index(domains, string(a))
	return depth >= 0 && depth < slices.Index(domains, string(b))
}

func (s *PodCliqueSet) packDomainWarnings() []Warning {
	var warnings []Warning
	for level := range s.declaringLevels() {
		if level.constraint != nil && level.constraint.PackDomain != "" {
			warnings = append(warnings, Warning{level.constraintPath().Child("packDomain"), "is deprecated; move its value to pack.required"})
		}
	}
	return warnings
}
