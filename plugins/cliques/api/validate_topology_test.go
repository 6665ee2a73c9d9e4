package api

import "testing"

func TestValidateTopology(t *testing.T) {
	onSet := func(constraint *TopologyConstraint) func(draft) {
		return func(d draft) { d.template.TopologyConstraint = constraint }
	}
	named, nameless := packed("net", "rack", ""), packed("", "", "host")
	runRules(t, map[string]ruleCase{
		"nothing to pack into": {onSet(&TopologyConstraint{TopologyName: "net"}), "topologyConstraint.pack", "Required"},
		"empty pack":           {onSet(packed("net", "", "")), "topologyConstraint.pack", "Required"},
		"label as domain":      {onSet(packed("net", "kubernetes.io/hostname", "")), "pack.required", "not its node label"},
		"digit first":          {onSet(packed("net", "", "1rack")), "pack.preferred", "starting with a letter"},
		"both spellings":       {onSet(&TopologyConstraint{TopologyName: "net", Pack: named.Pack, PackDomain: "rack"}), "packDomain", "keep only"},
		"no topology":          {onSet(nameless), "template.topologyConstraint.topologyName", "Required"},
		"bad topology":         {onSet(packed("My Net", "rack", "")), "topologyName", "ClusterTopologyBinding"},
		"inherited from the set": {edit: func(d draft) {
			d.template.TopologyConstraint, d.group.TopologyConstraint, d.worker.TopologyConstraint = named, nameless, nameless
		}},
		"inherited from the group": {edit: func(d draft) { d.group.TopologyConstraint, d.worker.TopologyConstraint = named, nameless }},
		"not from another's group": {
			func(d draft) { d.group.TopologyConstraint, d.front.TopologyConstraint = named, nameless }, "cliques[0].topologyConstraint.topologyName", "Required",
		},
		"two topologies": {
			func(d draft) {
				d.front.TopologyConstraint, d.worker.TopologyConstraint = named, packed("other", "rack", "")
			},
			"cliques[2].topologyConstraint.topologyName", `is "net"`,
		},
	})
}
