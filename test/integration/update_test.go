package integration

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// shape is the size of tenPods: set replicas, and in the first of them pods of a and replicas of g.
type shape struct{ replicas, a, g int }

func (s shape) pods() int { return s.a + 4*s.g + 10*(s.replicas-1) }

func (w *world) reshape(from, to shape) {
	w.Helper()
	if to.replicas != from.replicas {
		w.scale(&api.PodCliqueSet{}, "s", to.replicas)
	}
	if to.a != from.a {
		w.scale(&api.PodClique{}, "s-0-a", to.a)
	}
	if to.g != from.g {
		w.scale(&api.PodCliqueScalingGroup{}, "s-0-g", to.g)
	}
}

// holdAt lets an update run until a new pod of the set replica waits to be made ready.
func (w *world) holdAt(replica int) {
	w.Helper()
	w.eventually("the update has reached the replica", func() error {
		for _, pod := range w.pods("s") {
			if pod.Spec.Containers[0].Image == imageOf(2) && pod.Labels[api.LabelSetReplica] == fmt.Sprint(replica) {
				return nil
			}
		}
		for _, pod := range w.pods("s") {
			if pod.Labels[api.LabelSetReplica] != fmt.Sprint(replica) && pod.Spec.NodeName != "" && !kube.PodReady(pod) {
				w.setReady(pod, true)
			}
		}
		return errors.New("not yet")
	})
}

func TestRollingUpdates(t *testing.T) {
	t.Parallel()
	const before, during, after = "before", "during", "after"
	one, two := shape{1, 2, 2}, shape{2, 2, 2}
	for _, tc := range []struct {
		name     string
		roles    []string
		from, to shape
		// when the shape changes: just before the edit, during the roll of replica at, or after the roll.
		when string
		at   int
	}{
		{"RU7 a rolls pod by pod, replica by replica", []string{"a"}, two, two, after, 0},
		{"RU8 b rolls one group replica at a time", []string{"b"}, two, two, after, 0},
		{"RU9 both limits hold together", []string{"a", "b", "c"}, two, two, after, 0},
		{"RU11 the set grows in mid-roll", []string{"a"}, one, two, during, 0},
		{"RU12 the set shrinks during its last replica's roll", []string{"a", "b"}, two, one, during, 1},
		{"RU13 the set shrinks after that roll", []string{"a", "b"}, two, one, after, 0},
		{"RU14 the group grows during its roll", []string{"b"}, one, shape{1, 2, 3}, during, 0},
		{"RU15 the group grows before its roll", []string{"b"}, one, shape{1, 2, 3}, before, 0},
		{"RU16 the group shrinks during its roll", []string{"b"}, shape{1, 2, 3}, one, during, 0},
		{"RU17 the group shrinks before its roll", []string{"b"}, shape{1, 2, 3}, one, before, 0},
		{"RU18 a grows during its roll", []string{"a"}, one, shape{1, 4, 2}, during, 0},
		{"RU19 a grows before its roll", []string{"a"}, one, shape{1, 4, 2}, before, 0},
		{"RU20 a shrinks during its roll", []string{"a"}, shape{1, 4, 2}, one, during, 0},
		{"RU21 a shrinks before its roll", []string{"a"}, shape{1, 4, 2}, one, before, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := withAgent(t)
			w.addNodes(1)
			w.create(byHand(shareNodes(w.tenPods(true))))
			w.reshape(one, tc.from)
			old := w.serves(tc.from.pods())
			history := w.recordHistory()

			if tc.when == before {
				w.reshape(tc.from, tc.to)
			}
			w.release(2, tc.roles...)
			switch tc.when {
			case during:
				w.holdAt(tc.at)
				w.reshape(tc.from, tc.to)
			case after:
				w.serves(tc.from.pods())
				w.reshape(tc.from, tc.to)
			}
			now := w.serves(tc.to.pods())

			moments := history.take()
			w.must(keptPace(moments, shape{min(tc.from.replicas, tc.to.replicas), min(tc.from.a, tc.to.a), min(tc.from.g, tc.to.g)}))
			for _, host := range replaced(old, now) {
				if rolled := map[string]string{"a": "a", "b": "b", "c": "b"}[roleName(old[host])]; now[host] != nil && !slices.Contains(tc.roles, rolled) {
					t.Errorf("%s was replaced, though its template did not change", host)
				}
			}
			// A shrinking clique may drop a new pod that is not ready yet, and so make its like twice.
			if tc.to.a >= tc.from.a {
				w.must(rolledOnce(moments))
			}
		})
	}
}

// keptPace checks that of what runs throughout, at most one pod of a and one replica of g were down, in one set replica.
func keptPace(moments []moment, kept shape) error {
	for _, m := range moments {
		disturbed := 0
		for replica := range kept.replicas {
			a, g := 2, 2
			if replica == 0 {
				a, g = kept.a, kept.g
			}
			podsDown, copiesDown := a-m.ready(fmt.Sprintf("s-%d-a", replica)), g-m.wholeCopies(fmt.Sprintf("s-%d-g", replica), 3)
			if podsDown > 1 || copiesDown > 1 {
				return fmt.Errorf("replica %d had %d pods of a and %d replicas of g down at once", replica, podsDown, copiesDown)
			}
			if podsDown > 0 || copiesDown > 0 {
				disturbed++
			}
		}
		if disturbed > 1 {
			return errors.New("two set replicas were being updated at once")
		}
	}
	return nil
}

func rolledOnce(moments []moment) error {
	first := map[string]types.UID{}
	for _, pod := range slices.Concat(moments...) {
		if host := pod.Spec.Hostname; pod.Spec.Containers[0].Image == imageOf(2) {
			if uid, seen := first[host]; seen && uid != pod.UID {
				return fmt.Errorf("%s was replaced although it was up to date", host)
			}
			first[host] = pod.UID
		}
	}
	return nil
}

// These run on demand, where the end of a pass shows that the update goes no further.
func TestRU10AnUpdateStallsWhileItsReplacementHasNoNode(t *testing.T) {
	w := onDemand(t)
	nodes := w.addNodes(3)
	w.create(newSet("s", w.clique("a", 3, 1, 8)))
	old := w.serves(3)

	w.setCordon(true, nodes...)
	w.release(2, "a")
	w.runs("s", 2, 1)
	w.must(contains(w.grove("reconcile").stderr, "in the middle of an update"))
	w.must(same("replaced", replaced(old, w.pods("s")), []string{"s-0-a-0"}))
	w.must(contains(w.grove("job", "why", "s").stdout, "is Updating", "1 of 3 up to date", "cordoned", "2 pods of role a"))
	w.must(hasCondition(get[api.PodClique](w, "s-0-a").Status.Conditions, api.ConditionBreached, metav1.ConditionUnknown, api.ReasonUpdating))

	// A second edit replaces the waiting pod, and costs no further one.
	w.release(3, "a")
	w.settle()
	w.settle()
	w.must(same("replaced", replaced(old, w.pods("s")), []string{"s-0-a-0"}))

	w.setCordon(false, nodes...)
	w.serves(3)
}

func TestABadReleaseCostsOnePodAndIsUndoneByTheOldManifest(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	w.create(byHand(newSet("s", w.clique("a", 3, 1, 0))))
	old := w.serves(3)

	w.release(2, "a")
	w.settle()
	w.setStatus(w.pods("s")["s-0-a-0"], `{"containerStatuses":[{"name":"main","image":"x","imageID":"","ready":false,"restartCount":0,"state":{"waiting":{"reason":"ImagePullBackOff"}}}]}`)
	w.failed(w.run("job", "wait", "s", "--timeout", "1s"), "timed out", "ImagePullBackOff")

	w.release(1, "a")
	w.must(same("replaced", replaced(old, w.serves(3)), []string{"s-0-a-0"}))
}

func TestUpdatePace(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		size, minimum      int32
		unavailable, surge intstr.IntOrString
		fewest, most       int
	}{
		"maxUnavailable takes several at once": {6, 1, intstr.FromString("50%"), intstr.FromInt32(0), 3, 6},
		"the minimum binds maxUnavailable":     {6, 5, intstr.FromInt32(4), intstr.FromInt32(0), 5, 6},
		"with none to spare, one at a time":    {3, 3, intstr.FromInt32(3), intstr.FromInt32(0), 2, 3},
		"a surge keeps the whole minimum":      {3, 3, intstr.FromInt32(1), intstr.FromInt32(1), 3, 4},
		"a surge keeps every pod":              {4, 1, intstr.FromInt32(0), intstr.FromString("50%"), 4, 6},
	} {
		for _, grouped := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, grouped=%t", name, grouped), func(t *testing.T) {
				w := withAgent(t)
				w.addNodes(1)
				set := newSet("s", w.clique("a", tc.size, tc.minimum, 0))
				if grouped {
					set = newSet("s", w.clique("a", 1, 1, 0))
					set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"a"}, Replicas: &tc.size, MinAvailable: &tc.minimum}}
				}
				set.Spec.UpdateStrategy = &api.UpdateStrategy{RollingUpdate: &api.RollingUpdate{MaxUnavailable: &tc.unavailable, MaxSurge: &tc.surge}}
				w.create(byHand(set))
				old := w.serves(int(tc.size))
				history := w.recordHistory()

				w.release(2, "a")
				w.must(same("hostnames", hostsWith(w.serves(int(tc.size)), ""), hostsWith(old, "")))
				moments := history.take()
				w.must(want("fewest ready", lowest(moments, func(m moment) int {
					return len(slices.DeleteFunc(slices.Clone(m), func(pod *corev1.Pod) bool { return !kube.PodReady(pod) }))
				}), tc.fewest))
				w.must(want("most pods", -lowest(moments, func(m moment) int { return -len(m) }), tc.most))
			})
		}
	}
}

func TestAnEditReachesAJobThatNeverStarted(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	set := w.tenPods(true)
	set.Spec.Replicas = 2
	w.create(set)
	w.gangWaits("s-1", gangapi.ReasonNeverFits)

	edit(w, "s", func(set *api.PodCliqueSet) { shareNodes(set) })
	w.serves(20)
}

func TestPodsThatNeverHadRoomDoNotHoldAnUpdateUp(t *testing.T) {
	w := withAgent(t)
	w.addNodes(5)
	set := newSet("s", w.clique("a", 5, 1, 8), w.clique("b", 1, 1, 8))
	set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"b"}, Replicas: ptr.To[int32](2)}}
	w.create(set)
	w.runs("s", 5, 2)
	// A third replica of the group finds no room either.
	w.scale(&api.PodCliqueScalingGroup{}, "s-0-g", 3)
	w.runs("s", 5, 3)

	w.release(2, "a", "b")
	w.grove("job", "wait", "s", "--timeout", patience.String())
	w.runs("s", 5, 3)
	for host, pod := range w.pods("s") {
		w.must(want(host+" image", pod.Spec.Containers[0].Image, imageOf(2)))
	}
}

func TestAnUpdateKeepsItsNodesFromTheQueue(t *testing.T) {
	w := withAgent(t)
	w.addNodes(4)
	w.create(newSet("s", w.clique("a", 4, 1, 8)))
	w.serves(4)
	w.create(w.wholeNodes("queued", 1))
	w.gangWaits("queued-0", gangapi.ReasonWaitingForCapacity)

	w.release(2, "a")
	w.serves(4)
	w.must(want("the queued job", w.tally("queued"), tally{gated: 1}))
}

func TestOnDelete(t *testing.T) {
	w := onDemand(t)
	nodes := w.addNodes(2)
	set := shareNodes(w.tenPods(false))
	set.Spec.Replicas, set.Spec.UpdateStrategy = 2, &api.UpdateStrategy{Type: api.OnDelete}
	w.create(set)
	old := w.serves(20)
	image := func(host string) string { return w.pods("s")[host].Spec.Containers[0].Image }

	// OD1, OD4, OD7: edits of a clique and of a member delete nothing in either replica.
	w.release(2, "a", "b")
	w.settle()
	w.must(same("replaced", replaced(old, w.pods("s")), nil))
	status := get[api.PodCliqueSet](w, "s").Status
	w.must(errors.Join(want("update ended", status.UpdateProgress.UpdateEndedAt != nil, true), want("updated replicas", status.UpdatedReplicas, 0)))
	w.must(contains(w.grove("job", "why", "s").stdout, "Outdated pods", "OnDelete"))

	// OD2, OD5, OD6: what is deleted comes back current.
	w.lose(old["s-0-a-1"], old["s-0-g-1-b-0"])
	w.runs("s", 20, 0)
	w.must(same("replaced", replaced(old, w.pods("s")), []string{"s-0-a-1", "s-0-g-1-b-0"}))
	w.must(errors.Join(want("a", image("s-0-a-1"), imageOf(2)), want("b", image("s-0-g-1-b-0"), imageOf(2))))
	w.converges("the clique counts it", func() error { return want("updated", get[api.PodClique](w, "s-0-a").Status.UpdatedReplicas, 1) })

	// OD3: scaling in drops the old pod, though it has the lower index.
	w.scale(&api.PodClique{}, "s-0-a", 1)
	w.runs("s", 19, 0)
	w.must(same("left", hostsWith(w.pods("s"), "s-0-a-"), []string{"s-0-a-1"}))

	// OD8: a pod that is deleted follows a new affinity, and the others stay.
	old = w.pods("s")
	moving := old["s-1-a-0"]
	edit(w, "s", func(set *api.PodCliqueSet) {
		set.Spec.Template.Clique("a").Spec.PodSpec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: []string{moving.Spec.NodeName}}},
			}}},
		}}
	})
	w.lose(moving)
	w.runs("s", 19, 0)
	w.must(same("replaced", replaced(old, w.pods("s")), []string{"s-1-a-0"}))
	w.must(want("node", w.pods("s")["s-1-a-0"].Spec.NodeName, nodes[1-slices.Index(nodes, moving.Spec.NodeName)]))

	// OD9: each edit follows the strategy in force.
	edit(w, "s", func(set *api.PodCliqueSet) { set.Spec.UpdateStrategy.Type = api.RollingRecreate })
	old = w.serves(19)
	edit(w, "s", func(set *api.PodCliqueSet) { set.Spec.UpdateStrategy.Type = api.OnDelete })
	w.release(3, "a", "c")
	w.settle()
	w.must(same("replaced", replaced(old, w.pods("s")), nil))
	w.failed(w.run("job", "restart", "s"), "OnDelete", "--now")
}
