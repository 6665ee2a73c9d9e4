package integration

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/test/harness"
)

// submit runs job create on the objects, given on stdin.
func (w *world) submit(objects ...client.Object) result {
	w.Helper()
	return w.succeeded(w.runAs(w.Kubeconfig, w.toYAML(objects...), "job", "create", "-f", "-"))
}

// submitAtOnce runs one job create for each set, all at the same time.
func (w *world) submitAtOnce(sets ...*api.PodCliqueSet) {
	w.Helper()
	var plugins []*harness.Process
	for _, set := range sets {
		cmd := command(w.Context(), w.Kubeconfig, "kubectl-grove", "-n", w.ns, "job", "create", "-f", "-", "--timeout", patience.String())
		cmd.Stdin = strings.NewReader(w.toYAML(set))
		plugin, err := harness.Start(cmd)
		w.must(err)
		plugins = append(plugins, plugin)
	}
	for _, plugin := range plugins {
		if err := plugin.Wait(); err != nil {
			w.Errorf("job create: %v\n%s", err, plugin.Output())
		}
	}
}

// createClusterWide creates an object that no namespace would take with it, and deletes it after the test.
func (w *world) createClusterWide(obj client.Object) {
	w.Helper()
	w.must(w.Client.Create(w.Context(), obj))
	w.Cleanup(func() { w.must(w.Client.Delete(context.WithoutCancel(w.Context()), obj)) })
}

func (w *world) podsInOrder(job string) []*corev1.Pod {
	w.Helper()
	return slices.SortedFunc(maps.Values(w.pods(job)), kube.ComparePods)
}

// comesUp is runs without any reconciling: whatever was to be done has been done.
func (w *world) comesUp(job string, pods int) {
	w.Helper()
	w.eventually(job+" runs", func() error { return want("gated, bound, ready", w.tally(job), tally{0, pods, pods}) })
}

func TestTwoGangsFromTwoPluginsDoNotSplitTheNodes(t *testing.T) {
	w := onDemand(t)
	w.addNodes(8)
	w.submitAtOnce(w.wholeNodes("a", 6), w.wholeNodes("b", 6))

	winner, loser := "a", "b"
	if w.tally("a").bound == 0 {
		winner, loser = loser, winner
	}
	w.must(want("pods bound when the plugins exit", w.tally(winner).bound, 6))
	w.must(want("the other's pods", w.tally(loser), tally{gated: 6}))
	w.must(hasCondition(get[gangapi.PodGang](w, loser+"-0").Status.Conditions, gangapi.ConditionScheduled,
		metav1.ConditionFalse, string(gangapi.ReasonWaitingForCapacity), "needs 48 nvidia.com/gpu, and 16 are free"))
	w.hasEvent(loser+"-0", string(gangapi.ReasonWaitingForCapacity))

	w.grove("job", "delete", winner, "--yes")
	w.must(want("pods left", len(w.pods(winner)), 0))
	w.comesUp(loser, 6)
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	w := withAgent(t)
	w.createClusterWide(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Value: 1000})
	nodes := w.addNodes(2, cordoned)
	w.create(w.wholeNodes("early", 2))
	w.gangWaits("early-0", gangapi.ReasonWaitingForCapacity)
	urgent := w.wholeNodes("urgent", 2)
	urgent.Spec.Template.PriorityClassName = w.ns
	w.create(urgent)
	w.gangWaits("urgent-0", gangapi.ReasonWaitingForCapacity)

	w.setCordon(false, nodes...)
	w.runs("urgent", 2, 0)
	w.must(want("the older gang", w.tally("early"), tally{gated: 2}))
}

func TestSmallGangPassesThoseThatWaitOrNeverFit(t *testing.T) {
	w := withAgent(t)
	w.occupy(w.addNodes(3)[0], 8)
	w.create(w.wholeNodes("huge", 4), w.wholeNodes("large", 3))
	w.gangWaits("huge-0", gangapi.ReasonNeverFits, "needs 32 nvidia.com/gpu, and 24 are allocatable")
	w.gangWaits("large-0", gangapi.ReasonWaitingForCapacity, "needs 24 nvidia.com/gpu, and 16 are free")
	w.hasEvent("huge-0", string(gangapi.ReasonNeverFits))

	w.create(w.wholeNodes("small", 2))
	w.runs("small", 2, 0)
	w.must(errors.Join(want("huge", w.tally("huge"), tally{gated: 4}), want("large", w.tally("large"), tally{gated: 3})))
}

func TestAdmissionOffLeavesThePodsToTheScheduler(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	set := w.wholeNodes("s", 3)
	set.Annotations = map[string]string{gangapi.AnnotationAdmission: gangapi.AdmissionOff}
	w.create(set)
	w.runs("s", 2, 0)
	w.gangWaits("s-0", gangapi.ReasonNotJudged, gangapi.AnnotationAdmission)
	for _, pod := range w.pods("s") {
		w.must(want("pinned", pod.Spec.Affinity != nil, false))
	}
}

func TestAnotherSchedulersPodsAreNotJudged(t *testing.T) {
	w := withAgent(t)
	set := w.wholeNodes("s", 2)
	set.Spec.Template.Cliques[0].Spec.PodSpec.SchedulerName = "other"
	w.create(set)
	w.gangWaits("s-0", gangapi.ReasonOtherScheduler, "other")
	w.must(want("pods", len(w.pods("s")), 2))
	for _, pod := range w.pods("s") {
		w.must(want("gated or pinned", len(pod.Spec.SchedulingGates) > 0 || pod.Spec.Affinity != nil, false))
	}
}

func TestUsersOwnGateHoldsTheWholeGang(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	set := newSet("s", w.clique("free", 1, 1, 8), w.clique("held", 1, 1, 8))
	set.Spec.Template.Cliques[1].Spec.PodSpec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/budget"}}
	w.create(set)
	w.gangWaits("s-0", gangapi.ReasonOtherGates, "example.com/budget")
	w.must(want("pods", w.tally("s"), tally{gated: 2}))

	edit(w, w.pods("s")["s-0-held-0"].Name, func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: podspec.Gate}}
	})
	w.runs("s", 2, 0)
}

func TestPodGangReleasesOnlyItsOwnNamespace(t *testing.T) {
	w := withAgent(t)
	other := newWorld(t, w.cluster)
	other.addNodes(1)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: other.podSpec(1)}
	podspec.AddGate(&pod.Spec)
	other.create(pod)
	gang := func() *gangapi.PodGang {
		return &gangapi.PodGang{ObjectMeta: metav1.ObjectMeta{Name: "g"}, Spec: gangapi.PodGangSpec{PodGroups: []gangapi.PodGroup{
			{Name: "all", MinReplicas: 1, PodReferences: []gangapi.NamespacedName{{Namespace: other.ns, Name: "p"}}},
		}}}
	}

	w.create(gang())
	w.gangWaits("g", gangapi.ReasonPodsMissing)
	w.must(want("gated", podspec.Gated(&get[corev1.Pod](other, "p").Spec), true))

	other.create(gang())
	other.eventually("its own namespace's gang starts the pod", func() error { return want("ready", kube.PodReady(get[corev1.Pod](other, "p")), true) })
	w.gangWaits("g", gangapi.ReasonPodsMissing)
}

func TestPausedObjectsAreLeftAlone(t *testing.T) {
	w := onDemand(t)
	nodes := w.addNodes(1, cordoned)
	set := w.wholeNodes("s", 1)
	set.Annotations = map[string]string{kube.AnnotationPaused: "true"}
	w.create(set)
	w.settle()
	w.must(same("writes for a paused set", w.writes("kubectl-grove"), nil))
	w.must(contains(w.grove("job", "why", "s").stdout, "is Paused", "podcliqueset s grove.io/paused-"))

	edit(w, "s", func(set *api.PodCliqueSet) { set.Annotations = nil })
	w.gangWaits("s-0", gangapi.ReasonWaitingForCapacity)
	edit(w, "s-0", func(g *gangapi.PodGang) { metav1.SetMetaDataAnnotation(&g.ObjectMeta, kube.AnnotationPaused, "true") })
	w.setCordon(false, nodes...)
	w.settle()
	w.must(want("pods of a paused gang", w.tally("s"), tally{gated: 1}))
	w.must(contains(w.grove("job", "why", "s").stdout, "podgang s-0 grove.io/paused-"))
	w.must(contains(w.grove("job", "list", "-o", "wide").stdout, "Held", "annotated grove.io/paused"))

	edit(w, "s-0", func(g *gangapi.PodGang) { delete(g.Annotations, kube.AnnotationPaused) })
	w.runs("s", 1, 0)
}
