package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestSchedulerNamesKeepTheGuaranteeOrSaySo(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	w.create(scheduledBy("gke.io/optimize-utilization-scheduler", w.wholeNodes("profile", 3)), scheduledBy("home-made", w.wholeNodes("s", 1)))
	w.gangWaits("profile-0", gangapi.ReasonNeverFits)
	w.gangWaits("s-0", gangapi.ReasonOtherScheduler)

	w.handedOver(1)
	w.must(w.Client.SubResource("binding").Create(w.Context(), w.pods("s")["s-0-w-0"], &corev1.Binding{Target: corev1.ObjectReference{Name: w.nodes[0]}}))
	w.runs("s", 1, 0)
	w.eventually("the gang runs, and is not called placed", func() error {
		return hasCondition(get[gangapi.PodGang](w, "s-0").Status.Conditions, gangapi.ConditionScheduled, metav1.ConditionTrue, string(gangapi.ReasonOtherScheduler))
	})
	w.must(contains(w.grove("job", "why", "s").stdout, "Not scheduled as a gang", "home-made", "gang.scheduler-profiles"))
	w.must(contains(w.grove("job", "get", "s").stderr, "no gang guarantee"))
}
