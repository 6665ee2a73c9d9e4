package podgangset_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubectl-grove/grove/plugins/cliques/podgangset"
)

const early = `
  replicas: 2
  priorityClassName: urgent
  replicaSpreadConstraints: [{topologyKey: zone}]
  updateStrategy:
    rollingUpdateConfig: {maxUnavailable: 25%, maxSurge: 2}
  templateSpec:
    schedulingPolicyConfig: {terminationDelay: 5m, networkPackStrategy: Strict}
    cliques:
    - name: router
      spec: {replicas: 3, minReplicas: 2, autoScalingConfig: {maxReplicas: 6}}
    - name: worker
      spec: {replicas: 4, minReplicas: 1}
    podCliqueScalingGroups: [{name: pool, cliqueNames: [worker], scaleConfig: {maxReplicas: 3}}]`

func object(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	text := "apiVersion: grove.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: llm, labels: {team: a}}\nspec: " + spec
	if err := yaml.Unmarshal([]byte(text), &obj.Object); err != nil {
		t.Fatal(err)
	}
	return obj
}

// conversion has specs, and for each warning after the first its path and some of its words.
type conversion struct {
	old, want string
	warnings  []string
}

func (tc conversion) check(t *testing.T) {
	t.Helper()
	old := object(t, "PodGangSet", tc.old)
	set, warnings, err := podgangset.Convert(old)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(object(t, "PodCliqueSet", tc.want), set); diff != "" {
		t.Errorf("set (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(object(t, "PodGangSet", tc.old), old); diff != "" {
		t.Errorf("the old object was changed:\n%s", diff)
	}
	want := append([]string{"kind: now called PodCliqueSet"}, tc.warnings...)
	if len(warnings) != len(want) {
		t.Fatalf("got the warnings %v, want %q", warnings, want)
	}
	for i, got := range warnings {
		if path, words, _ := strings.Cut(want[i], ": "); got.Path.String() != path || !strings.Contains(got.Text, words) {
			t.Errorf("got the warning %v, want %q", got, want[i])
		}
	}
}

func TestConvert(t *testing.T) {
	tests := map[string]conversion{
		"the early shape": {
			old: early,
			want: `
  replicas: 2
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%, maxSurge: 2}
  template:
    priorityClassName: urgent
    cliqueStartupType: CliqueStartupTypeInOrder
    terminationDelay: 5m
    cliques:
    - name: router
      spec: {replicas: 3, minAvailable: 2, autoScalingConfig: {minReplicas: 2, maxReplicas: 6}}
    - name: worker
      spec: {replicas: 4, minAvailable: 1}
    podCliqueScalingGroups: [{name: pool, cliqueNames: [worker], scaleConfig: {maxReplicas: 3}}]`,
			warnings: []string{
				"spec.templateSpec.cliqueStartupType: is set to CliqueStartupTypeInOrder",
				"spec.replicaSpreadConstraints: no counterpart",
				"spec.templateSpec.schedulingPolicyConfig.networkPackStrategy: pack: {required: LEVEL}",
				"spec.updateStrategy.rollingUpdateConfig.maxUnavailable: counted whole replicas",
				"spec.updateStrategy.rollingUpdateConfig.maxSurge: counted whole replicas",
				"spec.templateSpec.cliques[0].spec.minReplicas: becomes both",
			},
		},
		"the last shape": {
			old: `
  template:
    terminationDelay: 1h
    schedulingPolicyConfig: {networkPackGroupConfigs: [{cliqueNames: [a, b]}]}
    cliques: [{name: a, spec: {roleName: lead, minAvailable: 1}}, {name: b}]`,
			want:     `{template: {terminationDelay: 1h, cliques: [{name: a, spec: {roleName: lead, minAvailable: 1}}, {name: b}]}}`,
			warnings: []string{"spec.template.schedulingPolicyConfig.networkPackGroupConfigs: pack: {required: LEVEL}"},
		},
		"fields that stood in the scheduling policy for a while": {
			old:  `{templateSpec: {schedulingPolicyConfig: {priorityClassName: low, networkPackStrategy: BestEffort, gangSpreadConstraints: [{}]}}}`,
			want: `{template: {priorityClassName: low, cliqueStartupType: CliqueStartupTypeInOrder}}`,
			warnings: []string{
				"spec.templateSpec.schedulingPolicyConfig.networkPackStrategy: pack: {preferred: LEVEL}",
				"spec.templateSpec.schedulingPolicyConfig.gangSpreadConstraints: no counterpart",
			},
		},
		"a stated start order": {
			old:  `{templateSpec: {cliqueStartupType: CliqueStartupTypeExplicit, cliques: [{name: a}, {name: b}]}}`,
			want: `{template: {cliqueStartupType: CliqueStartupTypeExplicit, cliques: [{name: a}, {name: b}]}}`,
		},
		"no surge that the file does not state": {
			old:  `{updateStrategy: {rollingUpdateConfig: {maxUnavailable: 2}}}`,
			want: `{updateStrategy: {rollingUpdate: {maxUnavailable: 2}}}`,
			warnings: []string{
				"spec.updateStrategy.rollingUpdateConfig.maxUnavailable: counted whole replicas",
				"spec.updateStrategy.rollingUpdateConfig.maxSurge: defaulted to 1, and now to 0",
			},
		},
		"empty old fields": {
			old:  `{priorityClassName: null, replicaSpreadConstraints: [], updateStrategy: {rollingUpdateConfig: null}, template: {schedulingPolicyConfig: null}}`,
			want: `{updateStrategy: {}, template: {}}`,
		},
		"misspellings are left for the decoder": {
			old:      `{replica: 1, updateStrategy: {rollingUpdateConfig: {maxSurg: 1}}, template: {clique: [], cliques: [{spec: {minReplica: 1}}]}}`,
			want:     `{replica: 1, updateStrategy: {rollingUpdate: {maxSurg: 1}}, template: {clique: [], cliques: [{spec: {minReplica: 1}}]}}`,
			warnings: []string{"spec.updateStrategy.rollingUpdateConfig.maxSurge: defaulted"},
		},
		"so is a spec of the wrong type":     {old: `[1]`, want: `[1]`},
		"so is a template of the wrong type": {old: `{templateSpec: 3, priorityClassName: low}`, want: `{template: 3, priorityClassName: low}`},
		"so are cliques of the wrong type": {
			old:  `{template: {cliques: [null, 1, {spec: [2]}, {spec: {podSpec: {containers: [3, {env: 4, args: [$GROVE_PGS_NAME]}]}}}]}}`,
			want: `{template: {cliques: [null, 1, {spec: [2]}, {spec: {podSpec: {containers: [3, {env: 4, args: [$GROVE_PGS_NAME]}]}}}]}}`,
		},
		"a saved status": {old: "{}\nstatus: {readyReplicas: 1}", want: `{}`},
	}
	for name, tc := range tests {
		t.Run(name, tc.check)
	}
}

func TestConvertRefuses(t *testing.T) {
	tests := map[string]struct{ old, path, words string }{
		"two templates":  {`{template: {}, templateSpec: {}}`, "spec.templateSpec", "the same as spec.template;"},
		"two priorities": {`{priorityClassName: a, templateSpec: {priorityClassName: b}}`, "spec.priorityClassName", "the same as spec.templateSpec.priorityClassName;"},
		"two minimums":   {`{template: {cliques: [{spec: {minReplicas: 1, minAvailable: 2}}]}}`, "spec.template.cliques[0].spec.minReplicas", "keep only one"},
		"a misspelt strategy": {
			`{templateSpec: {schedulingPolicyConfig: {networkPackStrategy: strict}}}`,
			"spec.templateSpec.schedulingPolicyConfig.networkPackStrategy", `"BestEffort", "Strict"`,
		},
		"a strategy that is a list": {
			`{template: {schedulingPolicyConfig: {networkPackStrategy: [Strict]}}}`,
			"spec.template.schedulingPolicyConfig.networkPackStrategy", `"BestEffort", "Strict"`,
		},
		"a misspelling in the policy": {
			`{template: {schedulingPolicyConfig: {terminationDelai: 1m}}}`,
			"spec.template.schedulingPolicyConfig.terminationDelai", "unknown field",
		},
		"a policy that is no mapping": {`{template: {schedulingPolicyConfig: Strict}}`, "spec.template.schedulingPolicyConfig", "expected a mapping"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			set, _, err := podgangset.Convert(object(t, "PodGangSet", tc.old))
			var fault *field.Error
			if set != nil || !errors.As(err, &fault) || fault.Field != tc.path || !strings.Contains(fault.Detail, tc.words) {
				t.Errorf("got %v, want a fault at %s with %q", err, tc.path, tc.words)
			}
		})
	}
	if _, _, err := podgangset.Convert(object(t, "Deployment", "{}")); err == nil {
		t.Error("a Deployment was converted")
	}
}

func TestOldPath(t *testing.T) {
	old := object(t, "PodGangSet", early)
	for path, want := range map[string]string{
		"":                                "",
		"metadata.labels[a.b/c]":          "metadata.labels[a.b/c]",
		"spec.replicas":                   "spec.replicas",
		"spec.templates":                  "spec.templates",
		"spec.template":                   "spec.templateSpec",
		"spec.template.priorityClassName": "spec.priorityClassName",
		"spec.template.terminationDelay":  "spec.templateSpec.schedulingPolicyConfig.terminationDelay",

		"spec.updateStrategy.rollingUpdate.maxSurge":                  "spec.updateStrategy.rollingUpdateConfig.maxSurge",
		"spec.template.cliques[1].labels[a.b/c]":                      "spec.templateSpec.cliques[1].labels[a.b/c]",
		"spec.template.cliques[1].spec.minAvailable":                  "spec.templateSpec.cliques[1].spec.minReplicas",
		"spec.template.cliques[0].spec.autoScalingConfig.minReplicas": "spec.templateSpec.cliques[0].spec.minReplicas",
		"spec.template.cliques[0].spec.autoScalingConfig.maxReplicas": "spec.templateSpec.cliques[0].spec.autoScalingConfig.maxReplicas",
	} {
		if got := podgangset.OldPath(old, path); got != want {
			t.Errorf("%q came from %q, want %q", path, got, want)
		}
	}
	const unmoved = "spec.template.terminationDelay"
	if got := podgangset.OldPath(object(t, "PodGangSet", `{template: {terminationDelay: 1h}}`), unmoved); got != unmoved {
		t.Errorf("in the last shape, %s came from %s", unmoved, got)
	}
}
