package integration

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func surging(set *api.PodCliqueSet) *api.PodCliqueSet {
	set.Spec.UpdateStrategy = &api.UpdateStrategy{RollingUpdate: &api.RollingUpdate{
		MaxUnavailable: ptr.To(intstr.FromInt32(0)), MaxSurge: ptr.To(intstr.FromInt32(1)),
	}}
	return set
}

func inGroup(set *api.PodCliqueSet, replicas, minimum int32, cliques ...string) *api.PodCliqueSet {
	set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: cliques, Replicas: &replicas, MinAvailable: &minimum}}
	return set
}

// newPod waits until a hostname's pod has the second image, and a node.
func (w *world) newPod(host string) (pod *corev1.Pod) {
	w.Helper()
	w.converges(host+" is new", func() error {
		pod = w.pods("s")[host]
		return want("there", pod != nil && pod.Spec.NodeName != "" && pod.Spec.Containers[0].Image == imageOf(2), true)
	})
	return pod
}

func TestScalingInDuringASurgeKeepsAReplicaThatServes(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(byHand(surging(inGroup(newSet("s", w.clique("a", 1, 1, 0)), 2, 1, "a"))))
	w.serves(2)
	history := w.recordHistory()

	w.release(2, "a")
	w.setReady(w.newPod("s-0-g-2-a-0"), true)
	w.newPod("s-0-g-0-a-0")
	w.scale(&api.PodCliqueScalingGroup{}, "s-0-g", 1)
	w.eventually("one replica is gone", func() error { return want("pods", len(w.pods("s")), 2) })
	w.must(same("left", hostsWith(w.serves(1), ""), []string{"s-0-g-0-a-0"}))
	w.must(want("fewest ready", lowest(history.take(), func(m moment) int {
		return len(slices.DeleteFunc(slices.Clone(m), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) }))
	}), 1))
}

func TestAFormerSurgePodIsAPodLikeAnyOther(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(byHand(surging(newSet("s", w.clique("a", 1, 1, 0)))))
	w.serves(1)
	w.release(2, "a")
	w.newPod("s-0-a-1")
	w.scale(&api.PodClique{}, "s-0-a", 2)
	w.setReady(w.serves(2)["s-0-a-0"], false)
	w.eventually("the clique knows", func() error { return want("ready", get[api.PodClique](w, "s-0-a").Status.ReadyReplicas, 1) })

	w.scale(&api.PodClique{}, "s-0-a", 1)
	w.eventually("the ready pod is left", func() error { return same("pods", hostsWith(w.pods("s"), ""), []string{"s-0-a-1"}) })
}

func TestScalingOutWithoutRoomTerminatesNothing(t *testing.T) {
	w := onDemand(t)
	nodes := w.addNodes(2)
	set := inGroup(newSet("s", w.clique("a", 2, 2, 4), w.clique("b", 1, 1, 4)), 2, 2, "b")
	set.Spec.Template.TerminationDelay = &metav1.Duration{Duration: time.Hour}
	w.create(set)
	w.serves(4)
	w.scale(&api.PodClique{}, "s-0-a", 1)
	w.scale(&api.PodCliqueScalingGroup{}, "s-0-g", 1)
	w.serves(2)

	w.setCordon(true, nodes...)
	w.scale(&api.PodClique{}, "s-0-a", 2)
	w.scale(&api.PodCliqueScalingGroup{}, "s-0-g", 2)
	w.runs("s", 2, 2)
	why := w.grove("job", "why", "s").stdout
	w.must(errors.Join(contains(why, "Waiting for capacity"), omits(why, "Below its minimum")))
}

func TestScalingOutWithoutRoomDoesNotStopAnUpdate(t *testing.T) {
	w := withAgent(t)
	w.addNodes(3)
	w.create(byHand(newSet("s", w.clique("a", 3, 1, 8))))
	w.serves(3)
	w.release(2, "a")
	w.newPod("s-0-a-0")
	w.scale(&api.PodClique{}, "s-0-a", 4)
	for _, host := range []string{"s-0-a-0", "s-0-a-1", "s-0-a-2"} {
		w.setReady(w.newPod(host), true)
	}
	w.grove("job", "wait", "s", "--timeout", patience.String())
}

func TestAPodThatAQuotaHoldsBackDoesNotStopAnUpdate(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("3")}}})
	w.eventually("the quota counts", func() error { return want("counted", len(get[corev1.ResourceQuota](w, "q").Status.Used), 1) })
	w.create(newSet("s", w.clique("a", 4, 1, 0)))
	w.runs("s", 3, 0)

	w.release(2, "a")
	w.grove("job", "wait", "s", "--timeout", patience.String())
	for host, pod := range w.pods("s") {
		w.must(want(host+" image", pod.Spec.Containers[0].Image, imageOf(2)))
	}
}

func TestALostLeaderDoesNotSpareItsWorkerTheUpdate(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(byHand(inGroup(newSet("s", w.clique("b", 1, 1, 0), w.clique("c", 1, 1, 0)), 2, 1, "b", "c")))
	old := w.serves(4)
	w.release(2, "b")
	w.newPod("s-0-g-0-b-0")
	w.lose(old["s-0-g-1-b-0"])
	w.must(same("replaced", replaced(old, w.serves(4)), hostsWith(old, "")))
}

func TestAnInvalidSetCanBeSuspended(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(newSet("s", w.clique("a", 2, 2, 0)))
	w.serves(2)
	edit(w, "s", func(set *api.PodCliqueSet) { set.Spec.Template.Cliques[0].Labels = map[string]string{"bad key": ""} })
	w.grove("job", "suspend", "s", "--wait", "--timeout", patience.String())
	w.must(want("pods", len(w.pods("s")), 0))
}

func TestAMissingVolumeClaimKeepsTheWholeGangBack(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	set := newSet("s", w.clique("a", 1, 1, 0), w.clique("b", 2, 2, 4))
	set.Spec.Template.Cliques[0].Spec.PodSpec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "typo"},
	}}}
	w.create(set)
	w.gangWaits("s-0", gangapi.ReasonMisconfigured, "PersistentVolumeClaim typo")
	w.must(errors.Join(want("pods", w.tally("s"), tally{gated: 3}), contains(w.grove("job", "why", "s").stdout, "Misconfigured")))
}

func TestDeletingAJobStartsTheNextInAnyNamespace(t *testing.T) {
	w, other := onDemand(t), onDemand(t)
	w.addNodes(2)
	w.grove("job", "create", "first", "--image", "app:1", "--pods", "9", "--gpus", "8")
	// The same flags with fewer pods resize the job.
	w.grove("job", "create", "first", "--image", "app:1", "--pods", "2", "--gpus", "8", "--wait", "--timeout", patience.String())
	other.create(w.wholeNodes("next", 2))
	other.gangWaits("next-0", gangapi.ReasonWaitingForCapacity)

	w.grove("job", "delete", "first", "--yes")
	w.must(want("pods of the next job with nodes", other.tally("next").bound, 2))
}
