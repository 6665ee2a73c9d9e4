package admission

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestSchedulerProfiles(t *testing.T) {
	tests := map[string]struct {
		scheduler, template string
		profiles            []string
		want                string
		changed             bool
	}{
		"GKE's is judged":              {scheduler: "gke.io/optimize-utilization-scheduler", want: "Released +0@n0"},
		"Gardener's is judged":         {scheduler: "bin-packing-scheduler", want: "Released +0@n0"},
		"so is one that is listed":     {scheduler: "ours", profiles: []string{"ours"}, want: "Released +0@n0"},
		"any other is not":             {scheduler: "ours", template: "ours", want: "OtherScheduler +0"},
		"nor one that a webhook named": {scheduler: "ours", template: corev1.DefaultSchedulerName, want: "OtherScheduler +0", changed: true},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			j := w.gang("a", 1, 1, 8).each(func(pod *corev1.Pod) { pod.Spec.SchedulerName = tc.scheduler })
			j.Labels = map[string]string{api.LabelSchedulerName: tc.template}
			plan := func() []Decision {
				m := w.load()
				m.Profiles = append(m.Profiles, tc.profiles...)
				return m.Plan(w.Now)
			}
			expect(t, outcomes{"a": tc.want}, summarise(plan()))

			j.pods[0].Spec.SchedulingGates, j.pods[0].Spec.NodeName = nil, "n0"
			scheduled := meta.FindStatusCondition(plan()[0].Status.Conditions, api.ConditionScheduled)
			expect(t, metav1.ConditionTrue, scheduled.Status)
			expect(t, tc.template != "", scheduled.Reason == string(api.ReasonOtherScheduler))
			expect(t, tc.changed, SchedulerWasChanged(scheduled))
		})
	}
}
