package plan

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestHandOver(t *testing.T) {
	tests := map[string]struct{ setting, podsMadeFor, backend, scheduler, blocked string }{
		"nobody else":                {},
		"a back end":                 {"kai", "kai", "kai", "kai-scheduler", ""},
		"a typo":                     {"kay", "", "", "", `is "kay"`},
		"chosen after the pods":      {"kai", "", "kai", "kai-scheduler", "suspend and resume"},
		"given up while they remain": {"", "native", "", "", "suspend and resume"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			set := &api.PodCliqueSet{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{podspec.KeyBackend: tc.setting}}}
			set.Spec.Template.Cliques = []api.CliqueTemplate{{Name: "a"}}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{podspec.KeyBackend: tc.podsMadeFor}}}
			gang := &gangapi.PodGang{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}}

			(&Layout{Set: set}).handOver(gang, &Gang{Cliques: []*Clique{{Pods: []*corev1.Pod{pod}}}}, nil, nil)
			if gang.Labels[gangapi.LabelBackend] != tc.backend || gang.Labels[gangapi.LabelSchedulerName] != tc.scheduler {
				t.Errorf("got the labels %v, want %q on %q", gang.Labels, tc.backend, tc.scheduler)
			}
			if reason, blocked := gang.Annotations[gangapi.AnnotationBlocked]; blocked != (tc.blocked != "") || !strings.Contains(reason, tc.blocked) {
				t.Errorf("blocked for %q, want %q", reason, tc.blocked)
			}
		})
	}
}
