package api

import (
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
)

func TestValidateSharing(t *testing.T) {
	claims := func(names ...string) (templates []ResourceClaimTemplate) {
		for _, name := range names {
			template := ResourceClaimTemplate{Name: name}
			template.TemplateSpec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu"}}
			templates = append(templates, template)
		}
		return templates
	}
	gpus := ResourceSharing{Name: "gpus", Scope: PerReplica}
	elsewhere := ResourceSharing{Name: "gpus", Namespace: "other", Scope: AllReplicas}
	onClique := func(entries ...ResourceSharing) func(draft) {
		return func(d draft) { d.front.ResourceSharing = entries }
	}
	onSet := func(filter SetSharingFilter) func(draft) {
		return func(d draft) { d.template.ResourceSharing = []SetResourceSharing{{gpus, &filter}} }
	}
	onGroup := func(cliques ...string) func(draft) {
		return func(d draft) { d.group.ResourceSharing = []GroupResourceSharing{{gpus, &GroupSharingFilter{cliques}}} }
	}
	runRules(t, map[string]ruleCase{
		"one template at every level": {edit: func(d draft) {
			d.template.ResourceClaimTemplates = claims("gpus")
			onSet(SetSharingFilter{[]string{"front"}, []string{"shard"}})(d)
			onGroup("worker")(d)
			onClique(gpus)(d)
		}},
		"nameless template": {func(d draft) { d.template.ResourceClaimTemplates = claims("") }, "resourceClaimTemplates[0].name", "Required"},
		"template twice":    {func(d draft) { d.template.ResourceClaimTemplates = claims("a", "a") }, "resourceClaimTemplates[1].name", "Duplicate"},
		"no request":        {func(d draft) { d.template.ResourceClaimTemplates = []ResourceClaimTemplate{{Name: "a"}} }, "devices.requests", "no device"},
		"nameless entry":    {onClique(ResourceSharing{Scope: PerReplica}), "resourceSharing[0].name", "Required"},
		"entry twice":       {onClique(gpus, gpus), "resourceSharing[1].name", "Duplicate"},
		"no scope":          {onClique(ResourceSharing{Name: "a"}), "scope", "Required"},
		"unknown scope":     {onClique(ResourceSharing{Name: "a", Scope: "All"}), "scope", "AllReplicas"},
		"external template": {edit: onClique(elsewhere)},
		"inline with a namespace": {func(d draft) {
			d.template.ResourceClaimTemplates = claims("gpus")
			onClique(elsewhere)(d)
		}, "namespace", "remove"},
		"empty set filter":   {onSet(SetSharingFilter{}), "template.resourceSharing[0].filter", "empty"},
		"empty group filter": {onGroup(), "Groups[0].resourceSharing[0].filter", "empty"},
		"unknown clique":     {onSet(SetSharingFilter{ChildCliqueNames: []string{"shard"}}), "childCliqueNames[0]", "no clique"},
		"unknown group":      {onSet(SetSharingFilter{ChildScalingGroupNames: []string{"front"}}), "childScalingGroupNames[0]", "no scaling group"},
		"not a member":       {onGroup("front"), "childCliqueNames[0]", "of this group"},
	})
}
