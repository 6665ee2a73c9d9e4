package accounting

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

const gpu corev1.ResourceName = "nvidia.com/gpu"

// boundPod has two GPUs, and has had a node since hour 1.
func boundPod(changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "p", UID: "p", Labels: map[string]string{"job": "j"}, CreationTimestamp: metav1.NewTime(at(0))},
		Spec: corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{gpu: resource.MustParse("2"), corev1.ResourceCPU: resource.MustParse("1")},
		}}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(at(1))}}},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func finished(hour float64) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Phase = corev1.PodFailed
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(at(hour))}}}}
	}
}

// gangIn has been admitted by a ClusterQueue, or waits if that is "".
func gangIn(queue string, group gangapi.PodGroup) *gangapi.PodGang {
	gang := &gangapi.PodGang{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "g", UID: "g"}, Spec: gangapi.PodGangSpec{PodGroups: []gangapi.PodGroup{group}}}
	if gang.Status.Queue = (&gangapi.QueueStatus{ClusterQueue: queue}); queue != "" {
		gang.Status.Queue.Flavors = map[string]gangapi.Flavors{"": {gpu: "h100"}}
	}
	return gang
}

func TestMeter(t *testing.T) {
	// An event without an object is a look at the runs. Event n comes at hour 10 + n.
	type event struct {
		object  client.Object
		deleted bool
	}
	set, gone, look := func(o client.Object) event { return event{o, false} }, func(o client.Object) event { return event{o, true} }, event{}
	selecting := gangapi.PodGroup{Selection: &gangapi.PodSelection{MatchLabels: map[string]string{"job": "j"}}}
	naming := func(namespace string) gangapi.PodGroup {
		return gangapi.PodGroup{PodReferences: []gangapi.NamespacedName{{Namespace: namespace, Name: "p"}}}
	}
	gang, pod := gangIn("q", selecting), boundPod()
	rival := func(created float64) *gangapi.PodGang {
		other := gangIn("other", selecting)
		other.Name, other.UID, other.CreationTimestamp = "a-rival", "rival", metav1.NewTime(at(created))
		return other
	}
	gang.CreationTimestamp = metav1.NewTime(at(0))
	relabelled := boundPod(func(p *corev1.Pod) { p.Labels = map[string]string{podspec.LabelGang: "g"} })
	tests := map[string]struct {
		events []event
		want   []Run
	}{
		"a selected pod":                    {[]event{set(gang), set(pod)}, []Run{ran(2, 1, 0)}},
		"a named pod":                       {[]event{set(gangIn("q", naming("a"))), set(relabelled)}, []Run{ran(2, 1, 0)}},
		"a younger gang selects it too":     {[]event{set(gang), set(rival(1)), set(pod), look, gone(rival(1))}, []Run{ran(2, 1, 0)}},
		"a deleted gang selected it too":    {[]event{set(gang), set(rival(-1)), gone(rival(-1)), set(pod)}, []Run{ran(2, 1, 0)}},
		"a name in another namespace":       {[]event{set(gangIn("q", naming("b"))), set(pod)}, nil},
		"a pod that only claims the gang":   {[]event{set(gang), set(relabelled)}, nil},
		"a pod without a node":              {[]event{set(gang), set(boundPod(func(p *corev1.Pod) { p.Spec.NodeName = "" }))}, nil},
		"a gang without quota":              {[]event{set(gangIn("", selecting)), set(pod)}, nil},
		"a status that follows the binding": {[]event{set(pod), look, set(gang)}, []Run{ran(2, 1, 0)}},
		"an end that is seen":               {[]event{set(gang), set(pod), set(boundPod(finished(5)))}, []Run{ran(2, 1, 12)}},
		"an end during an outage":           {[]event{set(boundPod(finished(5))), set(gang), gone(gang), gone(boundPod(finished(5)))}, []Run{ran(2, 1, 5)}},
		"an end by a clock that is ahead":   {[]event{set(gang), set(boundPod(finished(99)))}, []Run{ran(2, 1, 11)}},
		"a whole job between two looks":     {[]event{look, set(gang), set(pod), gone(gang), gone(pod)}, []Run{ran(2, 1, 14)}},
		"a pod that outlives its gang":      {[]event{set(gang), set(pod), gone(gang), look, set(pod)}, []Run{ran(2, 1, 0)}},
		"a pod that sheds its labels":       {[]event{set(gang), set(pod), look, set(relabelled)}, []Run{ran(2, 1, 0)}},
		"a gang that changes queue":         {[]event{set(gang), set(pod), look, gone(pod), set(gangIn("other", selecting))}, []Run{ran(2, 1, 13)}},
		"a pod after its gang lost quota":   {[]event{set(gang), set(gangIn("", selecting)), look, set(pod)}, nil},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			var meter Meter
			for i, e := range tc.events {
				if e == look {
					meter.Runs()
				} else {
					meter.Observe(e.object, e.deleted, at(float64(10+i)))
				}
			}
			// A pod that exists is never forgotten, and one that is gone only after its end.
			meter.Forget(at(4))
			if diff := cmp.Diff(tc.want, meter.Runs(), cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}

			meter.Observe(gang, true, at(20))
			meter.Observe(pod, true, at(20))
			meter.Runs()
			if meter.Forget(at(20)); len(meter.runs)+len(meter.namespaces) > 0 {
				t.Errorf("it still holds %v and %v", meter.runs, meter.namespaces)
			}
		})
	}
}
