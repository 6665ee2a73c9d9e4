package api

import "testing"

func TestDomainsAgainstTheBinding(t *testing.T) {
	domains := []string{"zone", "block", "rack"}
	requires := func(domain Domain) *TopologyConstraint { return packed("net", domain, "") }
	prefers := func(domain Domain) *TopologyConstraint { return packed("net", "", domain) }
	with := func(set, group, member *TopologyConstraint) func(draft) {
		return func(d draft) {
			d.template.TopologyConstraint, d.group.TopologyConstraint, d.worker.TopologyConstraint = set, group, member
		}
	}
	tests := map[string]ruleCase{
		"nested":                    {edit: with(requires("zone"), requires("block"), requires("rack"))},
		"equal":                     {edit: with(requires("rack"), requires("rack"), requires("rack"))},
		"required beside preferred": {edit: with(prefers("rack"), requires("zone"), nil)},
		"group wider than set":      {with(requires("rack"), requires("block"), nil), "Groups[0].topologyConstraint.pack.required", "wider than the rack"},
		"member wider than group":   {with(requires("zone"), requires("rack"), requires("block")), "cliques[2].topologyConstraint.pack.required", "wider than the rack"},
		"member wider than set":     {with(prefers("block"), nil, prefers("zone")), "cliques[2].topologyConstraint.pack.preferred", "wider than the block"},
		"unknown domain":            {with(requires("row"), requires("zone"), nil), "template.topologyConstraint.pack.required", "choose among zone, block, rack"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			d := newDraft()
			tc.edit(d)
			tc.check(t, append(d.ValidateDomains(domains), d.ValidateNesting(domains)...))
		})
	}
}

func TestPreferenceWiderThanItsRequirementIsWarnedOf(t *testing.T) {
	for preferred, want := range map[Domain]int{"zone": 1, "block": 0, "rack": 0} {
		d := newDraft()
		d.template.TopologyConstraint = packed("net", "block", preferred)
		if got := d.DomainWarnings([]string{"zone", "block", "rack"}); len(got) != want {
			t.Errorf("preferring a %s: got %v, want %d warnings", preferred, got, want)
		}
	}
}
