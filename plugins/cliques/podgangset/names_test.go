package podgangset_test

import (
	"cmp"
	"testing"
)

func TestConvertFollowsRenamedVariablesAndLabels(t *testing.T) {
	// These are pod specs. Without a want, the pod must stay as it is.
	tests := map[string]conversion{
		"references that Kubernetes expands": {
			old: `{initContainers: [{command: ["$(GROVE_PGS_NAME)-$(GROVE_PGS_INDEX)"]}],
				containers: [{env: [{name: A, value: "$$$(GROVE_PGS_INDEX)"}], volumeMounts: [{subPathExpr: "$(GROVE_PGS_NAME)"}]}]}`,
			want: `{initContainers: [{command: ["$(GROVE_PCS_NAME)-$(GROVE_PCS_INDEX)"]}],
				containers: [{env: [{name: A, value: "$$$(GROVE_PCS_INDEX)"}], volumeMounts: [{subPathExpr: "$(GROVE_PCS_NAME)"}]}]}`,
			warnings: []string{
				"initContainers[0].command[0]: to $(GROVE_PCS_NAME)",
				"initContainers[0].command[0]: to $(GROVE_PCS_INDEX)",
				"containers[0].volumeMounts[0].subPathExpr: to $(GROVE_PCS_NAME)",
				"containers[0].env[0].value: to $(GROVE_PCS_INDEX)",
			},
		},
		"a script keeps its variable": {
			old:      `{containers: [{args: ["echo ${GROVE_PGS_INDEX}", $GROVE_PGS_INDEX], env: [{name: A}]}, {name: other}]}`,
			want:     `{containers: [{args: ["echo ${GROVE_PGS_INDEX}", $GROVE_PGS_INDEX], env: [{name: A}, {name: GROVE_PGS_INDEX, value: $(GROVE_PCS_INDEX)}]}, {name: other}]}`,
			warnings: []string{"containers[0].args[0]: gets both"},
		},
		"an escaped reference is text": {
			old:      `{containers: [{args: [$$(GROVE_PGS_NAME)]}]}`,
			want:     `{containers: [{args: [$$(GROVE_PGS_NAME)], env: [{name: GROVE_PGS_NAME, value: $(GROVE_PCS_NAME)}]}]}`,
			warnings: []string{"containers[0].args[0]: gets both"},
		},
		"so is one in a hook": {
			old:      `{containers: [{lifecycle: {preStop: {exec: {command: [$(GROVE_PGS_NAME)]}}}}]}`,
			want:     `{containers: [{lifecycle: {preStop: {exec: {command: [$(GROVE_PGS_NAME)]}}}, env: [{name: GROVE_PGS_NAME, value: $(GROVE_PCS_NAME)}]}]}`,
			warnings: []string{"containers[0].lifecycle.preStop.exec.command[0]: gets both"},
		},
		"a variable of the user's own": {
			old:      `{containers: [{args: [$(GROVE_PGS_NAME)], env: [{name: GROVE_PGS_NAME, value: mine}]}]}`,
			warnings: []string{"containers[0].env[0]: this value applies"},
		},
		"a field reference": {
			old:      `{containers: [{env: [{valueFrom: {fieldRef: {fieldPath: "metadata.labels['grove.io/podgangset-replica-index']"}}}]}]}`,
			want:     `{containers: [{env: [{valueFrom: {fieldRef: {fieldPath: "metadata.labels['grove.io/podcliqueset-replica-index']"}}}]}]}`,
			warnings: []string{"containers[0].env[0].valueFrom.fieldRef.fieldPath: is rewritten"},
		},
		"selectors": {
			old: `{topologySpreadConstraints: [{matchLabelKeys: [grove.io/podgangset-replica-index],
				labelSelector: {matchLabels: {a: b, grove.io/podgangset-replica-index: "0"}, matchExpressions: [{key: grove.io/podgangset-replica-index}]}}]}`,
			want: `{topologySpreadConstraints: [{matchLabelKeys: [grove.io/podcliqueset-replica-index],
				labelSelector: {matchLabels: {a: b, grove.io/podcliqueset-replica-index: "0"}, matchExpressions: [{key: grove.io/podcliqueset-replica-index}]}}]}`,
			warnings: []string{
				"topologySpreadConstraints[0].labelSelector.matchExpressions[0].key: is rewritten",
				"topologySpreadConstraints[0].labelSelector.matchLabels[grove.io/podgangset-replica-index]: is rewritten",
				"topologySpreadConstraints[0].matchLabelKeys[0]: is rewritten",
			},
		},
		"the label in a program's argument": {
			old:      `{containers: [{args: [--selector=grove.io/podgangset-replica-index=0]}]}`,
			warnings: []string{"containers[0].args[0]: no longer sets the label"},
		},
	}
	inSet := func(pod string) string { return "{template: {cliques: [{spec: {podSpec: " + pod + "}}]}}" }
	for name, tc := range tests {
		whole := conversion{old: inSet(tc.old), want: inSet(cmp.Or(tc.want, tc.old))}
		for _, warning := range tc.warnings {
			whole.warnings = append(whole.warnings, "spec.template.cliques[0].spec.podSpec."+warning)
		}
		t.Run(name, whole.check)
	}
}
