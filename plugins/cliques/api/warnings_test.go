package api

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWarnings(t *testing.T) {
	mnnvl := func(value string) map[string]string { return map[string]string{AnnotationMNNVLGroup: value} }
	tests := map[string]ruleCase{
		"the draft":           {edit: func(draft) {}},
		"unreadable":          {edit: func(d draft) { d.Spec, d.Unreadable = PodCliqueSetSpec{}, "bad quantity" }},
		"no replicas":         {func(d draft) { d.Spec.Replicas = 0 }, "spec.replicas", "left out"},
		"startsAfter ignored": {func(d draft) { d.worker.Spec.StartsAfter = []string{"front"} }, "cliques[2].spec.startsAfter", string(Explicit)},
		"startsAfter used":    {edit: func(d draft) { d.template.StartupType, d.worker.Spec.StartsAfter = Explicit, []string{"front"} }},
		"always restart":      {edit: func(d draft) { d.pod.RestartPolicy = corev1.RestartPolicyAlways }},
		"never restart":       {func(d draft) { d.pod.RestartPolicy = corev1.RestartPolicyNever }, "restartPolicy", "Never"},
		"clique autoscaling":  {func(d draft) { d.front.Spec.AutoScalingConfig = &AutoScalingConfig{} }, "autoScalingConfig", "no autoscaler"},
		"group autoscaling":   {func(d draft) { d.group.ScaleConfig = &AutoScalingConfig{} }, "scaleConfig", "no autoscaler"},
		"claim templates":     {func(d draft) { d.template.ResourceClaimTemplates = make([]ResourceClaimTemplate, 2) }, "resourceClaimTemplates", "no claims"},
		"set sharing":         {func(d draft) { d.template.ResourceSharing = make([]SetResourceSharing, 1) }, "template.resourceSharing", "no claims"},
		"group sharing":       {func(d draft) { d.group.ResourceSharing = make([]GroupResourceSharing, 1) }, "Groups[0].resourceSharing", "no claims"},
		"clique sharing":      {func(d draft) { d.front.ResourceSharing = make([]ResourceSharing, 1) }, "cliques[0].resourceSharing", "no claims"},
		"NVLink":              {func(d draft) { d.Annotations, d.front.Annotations = mnnvl("all"), mnnvl("none") }, "metadata.annotations[grove.io/mnnvl-group]", "no claims"},
		"preferred packing":   {edit: func(d draft) { d.group.TopologyConstraint = packed("net", "", "rack") }},
		"required packing":    {edit: func(d draft) { d.front.TopologyConstraint = packed("net", "rack", "") }},
		"packDomain":          {func(d draft) { d.template.TopologyConstraint = &TopologyConstraint{PackDomain: "rack"} }, "packDomain", "deprecated"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			d := newDraft()
			tc.edit(d)
			switch got := d.Warnings(); {
			case tc.at == "" && len(got) > 0:
				t.Errorf("got %v, want none", got)
			case tc.at != "" && (len(got) != 1 || !strings.HasSuffix(got[0].Path.String(), tc.at) || !strings.Contains(got[0].Text, tc.says)):
				t.Errorf("got %v, want one warning at %s that says %q", got, tc.at, tc.says)
			}
		})
	}
}
