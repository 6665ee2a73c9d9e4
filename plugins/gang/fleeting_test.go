package gang

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestWhichChangesMustLast(t *testing.T) {
	using := func(status api.PodGangStatus, cpus string) api.PodGangStatus {
		status.Queue = &api.QueueStatus{
			Flavors: map[string]api.Flavors{"w": {corev1.ResourceCPU: "default"}},
			Usage:   map[string]corev1.ResourceList{"default": {corev1.ResourceCPU: resource.MustParse(cpus)}},
		}
		return status
	}
	forQuota, forNodes := waitingStatus(api.ReasonWaitingForQueueQuota, "1"), waitingStatus(api.ReasonWaitingForCapacity, "2")
	released, running := using(waitingStatus(api.ReasonReleased, ""), "2"), api.PodGangStatus{Phase: api.PhaseRunning}
	reserved, edited := *forQuota.DeepCopy(), *forNodes.DeepCopy()
	reserved.Reservation, edited.Conditions[0].ObservedGeneration = &api.Reservation{}, 2
	for name, tc := range map[string]struct {
		stored, next api.PodGangStatus
		release      []admission.Release
		withdraw     []*corev1.Pod
		want         time.Duration
	}{
		"another reason in line":                  {stored: forQuota, next: forNodes, want: reasonGrace},
		"not the verdict on an edit":              {stored: forQuota, next: edited},
		"nor one that takes pods away":            {stored: forQuota, next: forNodes, withdraw: []*corev1.Pod{{}}},
		"nor a reason that is no wait for a turn": {stored: forQuota, next: waitingStatus(api.ReasonNeverFits, "")},
		"the release of a gang in line":           {stored: forQuota, next: released, release: []admission.Release{{}}, want: stepGrace},
		"not one that ends a reservation":         {stored: reserved, next: released, release: []admission.Release{{}}},
		"nor one that follows a rollback":         {stored: waitingStatus(api.ReasonRolledBack, ""), next: released, release: []admission.Release{{}}},
		"the end of a member":                     {stored: using(running, "2"), next: using(running, "1"), want: stepGrace},
		"not the loss of one":                     {stored: using(running, "2"), next: using(forNodes, "1")},
		"nor no change":                           {stored: using(running, "2"), next: using(running, "2")},
	} {
		d := statusChange(*tc.stored.DeepCopy(), tc.next)
		d.Release, d.Withdraw = tc.release, tc.withdraw
		if got := mustLast(&d); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
		if !kube.Same(d.Gang.Status, tc.stored) {
			t.Errorf("%s: the cached gang was changed to %+v", name, d.Gang.Status)
		}
	}
}
