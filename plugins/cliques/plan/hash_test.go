package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

const hashedSet = `
metadata: {name: s}
spec:
  template:
    priorityClassName: high
    cliques:
      - name: a
        labels: {team: vision}
        spec:
          replicas: 2
          podSpec:
            volumes: [{name: scratch, emptyDir: {}}]
            containers:
              - name: main
                image: app:1
                ports: [{containerPort: 80}]
                env: [{name: MODE, value: fast}]
                resources: {requests: {cpu: 0.5}, limits: {nvidia.com/gpu: 8}}
`

func parseSet(t *testing.T, manifest string) *api.PodCliqueSet {
	t.Helper()
	var set api.PodCliqueSet
	if err := yaml.Unmarshal([]byte(manifest), &set); err != nil || set.Unreadable != "" {
		t.Fatal(err, set.Unreadable)
	}
	return &set
}

// If this fails, the release would replace every pod of every user. Change the code, not the value.
func TestTheHashIsPinned(t *testing.T) {
	set := parseSet(t, hashedSet)
	if got, want := TemplateHash(set, &set.Spec.Template.Cliques[0]), "v1-qq7dn9pgqk"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatChangesTheHash(t *testing.T) {
	type set = api.PodCliqueSet
	type clique = api.CliqueTemplate
	for name, tc := range map[string]struct {
		change  func(*set, *clique)
		differs bool
	}{
		"an image":                  {func(_ *set, c *clique) { c.Spec.PodSpec.Containers[0].Image = "app:2" }, true},
		"a label":                   {func(_ *set, c *clique) { c.Labels["team"] = "" }, true},
		"an annotation":             {func(_ *set, c *clique) { c.Annotations = map[string]string{"a": ""} }, true},
		"the set's priority":        {func(s *set, _ *clique) { s.Spec.Template.PriorityClassName = "low" }, true},
		"the pod's own priority":    {func(_ *set, c *clique) { c.Spec.PodSpec.PriorityClassName = "low" }, true},
		"an explicit false":         {func(_ *set, c *clique) { c.Spec.PodSpec.AutomountServiceAccountToken = new(bool) }, true},
		"a restart":                 {func(s *set, _ *clique) { s.Annotations = map[string]string{api.AnnotationRestartedAt: "now"} }, true},
		"a restart of the role":     {func(s *set, _ *clique) { s.Annotations = map[string]string{api.AnnotationRoleRestartedAt + "a": "now"} }, true},
		"an NVLink group":           {func(s *set, _ *clique) { s.Annotations = map[string]string{api.AnnotationMNNVLGroup: "g"} }, true},
		"a restart of another":      {func(s *set, _ *clique) { s.Annotations = map[string]string{api.AnnotationRoleRestartedAt + "b": "now"} }, false},
		"counts":                    {func(s *set, c *clique) { s.Spec.Replicas, c.Spec.Replicas = 9, 9 }, false},
		"an empty struct":           {func(_ *set, c *clique) { c.Spec.PodSpec.SecurityContext = &corev1.PodSecurityContext{} }, false},
		"the server's port default": {func(_ *set, c *clique) { c.Spec.PodSpec.Containers[0].Ports[0].Protocol = corev1.ProtocolTCP }, false},
		"upstream's stored defaults": {func(_ *set, c *clique) {
			grace := int64(30)
			c.Spec.PodSpec.RestartPolicy, c.Spec.PodSpec.TerminationGracePeriodSeconds, c.Spec.MinAvailable = corev1.RestartPolicyAlways, &grace, &c.Spec.Replicas
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := parseSet(t, hashedSet)
			c := &s.Spec.Template.Cliques[0]
			before := TemplateHash(s, c)
			tc.change(s, c)
			if differs := TemplateHash(s, c) != before; differs != tc.differs {
				t.Errorf("the hash differs: %t, want %t", differs, tc.differs)
			}
		})
	}
}
