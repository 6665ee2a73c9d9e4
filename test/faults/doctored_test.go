//go:build unix

package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/lease"
	"github.com/kubectl-grove/grove/internal/podspec"
	cliquesapi "github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	openstackapi "github.com/kubectl-grove/grove/plugins/openstack/api"
	aimasterapi "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// forgery writes a history by hand, to show that each check can fail.
type forgery struct {
	*history
	at time.Time
}

func keyOf(obj client.Object) string {
	return fmt.Sprintf("%T/%s/%s", obj, obj.GetName(), obj.GetUID())
}

func (f *forgery) put(objects ...client.Object) {
	for _, obj := range objects {
		f.write(f.at, keyOf(obj), obj)
	}
}

func (f *forgery) remove(obj client.Object) { f.write(f.at, keyOf(obj), nil) }

func (f *forgery) wait(d time.Duration) {
	f.at = f.at.Add(d)
	f.tick(f.at)
}

func metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: kube.JobLabels("j")}
}

func ownedByJob() []metav1.OwnerReference {
	return []metav1.OwnerReference{{UID: "j", Controller: ptr.To(true)}}
}

// podOf makes worker 1 of job j, promised and bound as far as nodes are given.
func podOf(name, promised, bound string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metaOf(name), Spec: template("main", gpusPerNode/slotsPerNode).Spec}
	pod.Annotations, pod.Spec.NodeName, pod.OwnerReferences = map[string]string{gangapi.AnnotationPromisedNode: promised}, bound, ownedByJob()
	pod.Labels[trainingapi.LabelReplicaType], pod.Labels[trainingapi.LabelReplicaIndex] = "worker", "1"
	if promised == "" {
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: podspec.Gate}}
	} else {
		podspec.Require(&pod.Spec, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Values: []string{promised}}}})
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func terminating(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }
func sameHost(pod *corev1.Pod)    { pod.Spec.Hostname = "rank-0" }
func failedPod(pod *corev1.Pod)   { pod.Status.Phase = corev1.PodFailed }
func readyPod(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func gangOf(pods ...string) *gangapi.PodGang {
	group := gangapi.PodGroup{MinReplicas: int32(len(pods))}
	for _, pod := range pods {
		group.PodReferences = append(group.PodReferences, gangapi.NamespacedName{Name: pod})
	}
	return &gangapi.PodGang{ObjectMeta: metaOf("g"), Spec: gangapi.PodGangSpec{PodGroups: []gangapi.PodGroup{group}}}
}

func jobOf(state trainingapi.ConditionType, failures int32, succeededWorkers string) *trainingapi.TFJob {
	return &trainingapi.TFJob{ObjectMeta: metaOf("j"), Status: trainingapi.JobStatus{
		Conditions: trainingapi.Conditions{{Type: state, Status: corev1.ConditionTrue}}, Failures: failures,
		ReplicaStatuses: map[trainingapi.ReplicaType]trainingapi.ReplicaStatus{trainingapi.Worker: {SucceededIndexes: succeededWorkers}},
	}}
}

func ipSetOf(role, address string) *openstackapi.OpenStackIPSet {
	return &openstackapi.OpenStackIPSet{ObjectMeta: metaOf(role), Status: openstackapi.IPSetStatus{
		Reserved: 1, Hosts: map[string]openstackapi.Address{role + "-0": {IPAddresses: map[string]string{"ctlplane": address}}},
	}}
}

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if (err == nil) != (words == "") || err != nil && !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestInvariantsOverDoctoredHistories(t *testing.T) {
	const late = bound + time.Second
	partial := func(f *forgery) { f.put(gangOf("a", "b"), podOf("a", "n", "n"), podOf("b", "", "")) }
	threeOnANode := func(f *forgery, first *corev1.Pod, gang *gangapi.PodGang) {
		f.put(gang, first, podOf("b", "n", "n"), podOf("c", "", ""), podOf("c", "n", ""))
	}
	tests := map[string]struct {
		forge func(*forgery)
		want  string
	}{
		"a partial gang within the bound": {func(f *forgery) { partial(f); f.wait(bound) }, ""},
		"a partial gang past the bound":   {func(f *forgery) { partial(f); f.wait(late) }, "has been partial"},
		"a partial gang amid faults":      {func(f *forgery) { partial(f); f.setCalm(time.Time{}); f.wait(late) }, ""},
		"a partial gang that claims to have been whole": {func(f *forgery) {
			gang := gangOf("a", "b")
			gang.Status.WholeSince = &metav1.Time{}
			partial(f)
			f.put(gang)
			f.wait(late)
		}, "has been partial"},
		"a whole gang that loses a pod": {func(f *forgery) {
			gang := gangOf("a", "b")
			gang.Status.WholeSince = &metav1.Time{}
			partial(f)
			f.put(podOf("b", "n", "n"), gang, podOf("b", "n", "n", terminating))
			f.wait(late)
		}, ""},
		"a whole gang that loses all, and comes back partial": {func(f *forgery) {
			partial(f)
			f.put(podOf("b", "n", "n"))
			f.remove(podOf("a", "", ""))
			f.remove(podOf("b", "", ""))
			partial(f)
			f.wait(late)
		}, "has been partial"},

		"a promise past the bound": {func(f *forgery) { f.put(gangOf("a"), podOf("a", "n", "")); f.wait(late) }, "has been kept for a"},
		"a promise in a gang that gets further": {func(f *forgery) {
			f.put(gangOf("a", "b"), podOf("a", "n", ""), podOf("b", "n", ""))
			f.wait(bound)
			f.put(podOf("b", "n", "n"))
			f.wait(bound)
		}, ""},
		"room that is promised twice":   {func(f *forgery) { threeOnANode(f, podOf("a", "n", ""), gangOf("a", "b", "c")) }, "is promised to [a b c]"},
		"the room of a terminating pod": {func(f *forgery) { threeOnANode(f, podOf("a", "n", "n", terminating), gangOf("a", "b", "c")) }, ""},
		"the room of a lapsed promise":  {func(f *forgery) { threeOnANode(f, podOf("a", "n", ""), gangOf("b", "c")) }, ""},

		"two pods of one hostname, for a moment": {func(f *forgery) {
			f.put(podOf("a", "", "", sameHost), podOf("b", "", "", sameHost))
			f.remove(podOf("a", "", ""))
		}, "both rank-0"},
		"a pod beside its terminating namesake": {func(f *forgery) { f.put(podOf("a", "", "", sameHost, terminating), podOf("b", "", "", sameHost)) }, ""},

		"two hosts that are told one address, for a moment": {func(f *forgery) {
			f.put(ipSetOf("x", "192.0.2.1/24"), ipSetOf("y", "192.0.2.1/24"), ipSetOf("x", "192.0.2.2/24"))
		}, "both have 192.0.2.1"},
		"an address that is passed on": {func(f *forgery) {
			f.put(ipSetOf("x", "192.0.2.1/24"), ipSetOf("x", "192.0.2.2/24"), ipSetOf("y", "192.0.2.1/24"))
		}, ""},
		"a Net that records an address twice": {func(f *forgery) {
			f.put(&openstackapi.OpenStackNet{Spec: openstackapi.NetSpec{RoleReservations: map[string]openstackapi.RoleReservations{
				"x": {Reservations: []openstackapi.Reservation{{Hostname: "x-0", IP: "192.0.2.1"}, {Hostname: "x-1", IP: "192.0.2.1"}}},
			}}})
		}, "both have 192.0.2.1"},

		"a pod of a finished job":      {func(f *forgery) { f.put(jobOf(trainingapi.Failed, 0, ""), podOf("a", "", "")) }, "after its job had Failed"},
		"a pod of a finished replica":  {func(f *forgery) { f.put(jobOf(trainingapi.Running, 0, "0-2,5"), podOf("a", "", "")) }, "that replica had succeeded"},
		"a pod of another replica":     {func(f *forgery) { f.put(jobOf(trainingapi.Running, 0, "0,2-5"), podOf("a", "", "")) }, ""},
		"a verdict that is taken back": {func(f *forgery) { f.put(jobOf(trainingapi.Succeeded, 0, ""), jobOf(trainingapi.Running, 0, "")) }, "no longer has"},
		"a native job of a finished AIMaster job": {func(f *forgery) {
			wrapper := &aimasterapi.TFJob{ObjectMeta: metaOf("j"), Status: aimasterapi.TFJobStatus{JobStatus: jobOf(trainingapi.Succeeded, 0, "").Status}}
			f.put(wrapper, &trainingapi.TFJob{ObjectMeta: metav1.ObjectMeta{Name: "j", OwnerReferences: ownedByJob()}})
		}, "after its job had Succeeded"},

		"a failure that counts once": {func(f *forgery) {
			f.put(podOf("a", "", ""), podOf("a", "", "", failedPod), jobOf(trainingapi.Running, 1, ""))
		}, ""},
		"a failure that counts twice": {func(f *forgery) {
			f.put(podOf("a", "", ""), podOf("a", "", "", failedPod), jobOf(trainingapi.Running, 2, ""))
		}, "counts 2 failures"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := &forgery{newHistory(invariants()...), time.Unix(1e9, 0)}
			f.setCalm(f.at)
			tc.forge(f)
			expectError(t, f.err(), tc.want)
		})
	}
}

func TestGoalOverDoctoredClusters(t *testing.T) {
	nodeIn := func(name, block string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"block": block}}}
	}
	of := func(job string) func(*corev1.Pod) { return func(pod *corev1.Pod) { pod.Labels = kube.JobLabels(job) } }
	outdated := func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = image(1) }
	gang := gangOf("a", "b")
	gang.Labels, gang.Status.Phase = kube.JobLabels("s"), gangapi.PhaseRunning
	gang.Spec.TopologyConstraint = &gangapi.TopologyConstraint{PackConstraint: &gangapi.PackConstraint{Required: "block"}}
	converged := []client.Object{
		&cliquesapi.PodCliqueSet{ObjectMeta: metaOf("s"), Status: cliquesapi.PodCliqueSetStatus{
			Conditions: []metav1.Condition{{Type: cliquesapi.ConditionAvailable, Status: metav1.ConditionTrue}},
		}},
		gang, podOf("a", "n", "n", of("s"), readyPod), podOf("b", "m", "m", of("s"), readyPod), nodeIn("n", "1"), nodeIn("m", "1"),
		jobOf(trainingapi.Succeeded, 0, ""), ipSetOf("x", "192.0.2.1/24"), waitingGang("misfit", gangapi.ReasonNeverFits, "m"),
	}
	tests := map[string]struct {
		change client.Object
		want   string
	}{
		"all is well":                   {gang, ""},
		"a pod is not ready":            {podOf("a", "n", "n", of("s")), "of which 1 are ready"},
		"a pod is outdated":             {podOf("a", "n", "n", of("s"), readyPod, outdated), "of which 1 are ready"},
		"a pod too many":                {podOf("c", "n", "n", of("s")), "s has 3 pods"},
		"a set has no status":           {&cliquesapi.PodCliqueSet{ObjectMeta: metaOf("s")}, "does not say"},
		"a gang is in two blocks":       {nodeIn("m", "2"), "in 2 domains"},
		"a job has not ended":           {jobOf(trainingapi.Running, 0, ""), "j has not Succeeded"},
		"a job has the wrong verdict":   {jobOf(trainingapi.Failed, 0, ""), "j has not Succeeded"},
		"a finished job keeps a slot":   {podOf("c", "n", "n"), "c is left over"},
		"a deleted job has left a pod":  {podOf("c", "n", "n", of("gone"), failedPod), "c is left over"},
		"a finished job keeps its gang": {gangOf(), "g is left over"},
		"the misfit has another reason": {waitingGang("misfit", gangapi.ReasonPodsMissing, "m"), "does not say that it never fits"},
		"the misfit has a pod":          {podOf("m", "", "", of("misfit")), "m is left over"},
		"a host has no address":         {&openstackapi.OpenStackIPSet{ObjectMeta: metaOf("x")}, "IPSet x"},
	}
	wanted := goal{map[string]*service{"s": {2, image(0)}}, map[string]trainingapi.ConditionType{"j": trainingapi.Succeeded}, map[string]int{"x": 1}, "misfit"}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := &forgery{history: newHistory()}
			f.put(converged...)
			f.put(tc.change)
			expectError(t, wanted.reached(f.now()), tc.want)
		})
	}
}

func TestJudgingDoctoredProcesses(t *testing.T) {
	const released = "pod/a released to n\n"
	with := func(pod *corev1.Pod) objects { return objects{"gang": gangOf("a"), "pod": pod} }
	expectError(t, abandoned(released, with(podOf("a", "n", ""))), "the plugin exited while a")
	expectError(t, abandoned(released, with(podOf("a", "n", "n"))), "")
	expectError(t, abandoned(released+lease.ErrLost.Error(), with(podOf("a", "n", ""))), "")
	expectError(t, abandoned("", with(podOf("a", "n", ""))), "")
	expectError(t, gaveUp("waiting for the Lease\nerror: 500"), "gave up")
	expectError(t, gaveUp("error: 500"), "")
	expectError(t, crashed("==================\nWARNING: DATA RACE\nWrite at"), "Write at")
	expectError(t, crashed(released), "")
}
