package api

import (
	"strings"
	"testing"
)

func TestValidateStartOrder(t *testing.T) {
	after := func(order StartupType, front, leader, worker string) func(draft) {
		return func(d draft) {
			d.template.StartupType = order
			d.front.Spec.StartsAfter, d.leader.Spec.StartsAfter, d.worker.Spec.StartsAfter = strings.Fields(front), strings.Fields(leader), strings.Fields(worker)
		}
	}
	runRules(t, map[string]ruleCase{
		"two paths to one parent": {edit: after(Explicit, "leader worker", "worker", "")},
		"ignored by other orders": {edit: after(InOrder, "front nobody", "worker", "leader")},
		"unknown":                 {after(Explicit, "nobody", "", ""), "startsAfter[0]", "names no clique"},
		"blank":                   {func(d draft) { d.template.StartupType, d.front.Spec.StartsAfter = Explicit, []string{""} }, "startsAfter[0]", "names no clique"},
		"itself":                  {after(Explicit, "front", "", ""), "startsAfter[0]", "itself"},
		"twice":                   {after(Explicit, "leader leader", "", ""), "startsAfter[1]", "Duplicate"},
		"cycle of three":          {after(Explicit, "leader", "worker", "front"), "cliques[2].spec.startsAfter[0]", ": front -> leader -> worker -> front;"},
		"cycle with a tail":       {after(Explicit, "leader", "worker", "leader"), "cliques[2].spec.startsAfter[0]", ": leader -> worker -> leader;"},
		"waiter's name in a dependant": {func(d draft) {
			d.template.StartupType, d.container.Name, d.worker.Spec.PodSpec.Containers[0].Name = InOrder, "grove-initc", "grove-initc"
		}, "cliques[2].spec.podSpec.containers[0].name", "start order"},
		"long entry": {after(AnyOrder, strings.Repeat("x", 64), "", ""), "startsAfter[0]", "longer"},
		"long list":  {after(AnyOrder, strings.Repeat("x ", 1025), "", ""), "startsAfter", "1024"},
	})
}
