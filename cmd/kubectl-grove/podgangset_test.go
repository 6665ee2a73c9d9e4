package main

import (
	"strings"
	"testing"
)

const earlyPodGangSet = `apiVersion: grove.io/v1alpha1
kind: PodGangSet
metadata: {name: old}
spec:
  replicas: 1
  templateSpec:
    schedulingPolicyConfig:
      networkPackStrategy: Strict
    cliques:
      - name: a
        spec:
          replicas: 3
          minReplicas: 2
          podSpec:
            containers: [{name: main, image: app:1}]
`

func TestAPodGangSetBecomesAValidSet(t *testing.T) {
	s := newShell(t)
	s.write("old.yaml", earlyPodGangSet)
	r := s.run("", "job", "create", "-f", "old.yaml", "--dry-run=client", "-o", "yaml")
	s.says(r.stdout, "kind: PodCliqueSet", "minAvailable: 2", "CliqueStartupTypeInOrder")
	s.says(r.stderr, "warning: old.yaml:8 (document 1): spec.templateSpec.schedulingPolicyConfig.networkPackStrategy")

	if again := s.run(r.stdout, "job", "lint", "-f", "-"); again.code != 0 || again.stderr != "" {
		t.Errorf("the converted set is not clean: %s", again)
	}
}

func TestAFaultInAPodGangSetIsNamedByItsOwnLine(t *testing.T) {
	for name, tc := range map[string]struct{ from, to, want string }{
		"a misspelt field":     {"podSpec:", "podspec:", "error: old.yaml:14 "},
		"a renamed field":      {"minReplicas: 2", "minReplicas: 4", "error: old.yaml:13 "},
		"a field that is gone": {"Strict", "Strikt", "error: old.yaml:8 "},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			s.write("old.yaml", strings.Replace(earlyPodGangSet, tc.from, tc.to, 1))
			r := s.run("", "job", "lint", "-f", "old.yaml")
			if s.says(r.stderr, tc.want); r.code != 1 {
				t.Errorf("want exit 1, got %s", r)
			}
		})
	}
}
