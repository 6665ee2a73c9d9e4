package plan

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestHandOver(t *testing.T) {
	tests := map[string]struct{ setting, podsMadeFor, backend, scheduler, blocked string }{
		"nobody else":                {scheduler: corev1.DefaultSchedulerName},
		"a back end":                 {"kai", "kai", "kai", "kai-scheduler", ""},
		"a typo":                     {"kay", "", "", corev1.DefaultSchedulerName, `is "kay"`},
		"chosen after the pods":      {"kai", "", "kai", "kai-scheduler", "suspend and resume"},
		"given up while they remain": {"", "native", "", corev1.DefaultSchedulerName, "suspend and resume"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			set := &api.PodCliqueSet{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{podspec.KeyBackend: tc.setting}}}
			set.Spec.Replicas, set.Spec.Template.Cliques = 1, []api.CliqueTemplate{{Name: "a"}}
			l, err := DryRun(set, workload.Topology{}, time.Time{})
			if err != nil {
				t.Fatal(err)
			}
			l.Cliques[0].Pods = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{podspec.KeyBackend: tc.podsMadeFor}}}}

			gang := l.Describe("").PodGangs()[0]
			if gang.Labels[gangapi.LabelBackend] != tc.backend || gang.Labels[gangapi.LabelSchedulerName] != tc.scheduler {
				t.Errorf("got the labels %v, want %q on %q", gang.Labels, tc.backend, tc.scheduler)
			}
			if reason, blocked := gang.Annotations[gangapi.AnnotationBlocked]; blocked != (tc.blocked != "") || !strings.Contains(reason, tc.blocked) {
				t.Errorf("blocked for %q, want %q", reason, tc.blocked)
			}
		})
	}
}
