package lws

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
)

// parse reads a set named s, whose fields are given in YAML.
func parse(t *testing.T, fields string) *LeaderWorkerSet {
	t.Helper()
	set := &LeaderWorkerSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "s"}}
	if err := yaml.UnmarshalStrict([]byte(fields), set); err != nil {
		t.Fatal(err)
	}
	return set
}

// groupOf returns the pods of a group, its leader first.
func groupOf(index, size int, revision string) (pods []*corev1.Pod) {
	for i := range size {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{labelName: "s", labelGroupIndex: strconv.Itoa(index), labelWorkerIndex: strconv.Itoa(i), labelRevision: revision},
			Annotations: map[string]string{annotationSize: strconv.Itoa(size)},
		}})
	}
	return pods
}

func terminating(pods []*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		pod.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)}
	}
	return pods
}

// held leaves of a group the name of its leader.
func held(pods []*corev1.Pod) []*corev1.Pod {
	pods[0].Finalizers = []string{podspec.FinalizerHeld}
	return terminating(pods[:1])
}

func workloadOf(t *testing.T, set *LeaderWorkerSet, pods []*corev1.Pod) workload.Workload {
	t.Helper()
	job, err := describe(set, pods)
	if err != nil {
		t.Fatal(err)
	}
	w, err := Adapter().Workload(set, job, pods)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// outline writes each gang as "name@pack: podset=pods/minimum/deferred@pack ...".
func outline(w workload.Workload) string {
	at := func(pack workload.Pack) string { return strings.TrimSuffix("@"+pack.Required, "@") }
	var gangs []string
	for _, gang := range w.Gangs {
		line := gang.Name + at(gang.Pack) + ":"
		for _, set := range gang.PodSets {
			line += fmt.Sprintf(" %s=%d/%d/%d%s", set.Name, len(set.Pods), set.Minimum, set.Selection.DeferredReplicas, at(set.Pack))
		}
		for _, group := range gang.Groups {
			line += fmt.Sprintf(" %v%s", group.PodSets, at(group.Pack))
		}
		gangs = append(gangs, line)
	}
	return strings.Join(gangs, "; ")
}

func TestGangs(t *testing.T) {
	const (
		ofThree   = "spec: {leaderWorkerTemplate: {size: 3}}"
		subGroups = "metadata: {annotations: {" + annotationSubGroupExclusive + ": rack}}\nspec:\n  leaderWorkerTemplate: "
	)
	tests := map[string]struct {
		set  string
		pods []*corev1.Pod
		want string
	}{
		"by default one leader":           {set: "spec: {}", want: "s.0.lws: leader=0/1/0"},
		"scaled to nothing":               {set: "spec: {replicas: 0}"},
		"a gang for each group":           {set: "spec: {replicas: 2, leaderWorkerTemplate: {size: 3}}", pods: groupOf(1, 3, "a"), want: "s.0.lws: leader=0/1/0 worker=0/2/0; s.1.lws: leader=1/1/0 worker=2/2/0"},
		"workers wait for a ready leader": {set: "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 3}}", want: "s.0.lws: leader=0/1/0 worker=0/2/2"},
		"or for one with a domain":        {set: "metadata: {annotations: {" + annotationExclusive + ": rack}}\n" + ofThree, want: "s.0.lws@rack: leader=0/1/0 worker=0/2/2"},
		"a surge group has the new size, and an old one its own": {
			set: ofThree, pods: slices.Concat(groupOf(0, 2, "a"), groupOf(1, 3, "b")[:1]),
			want: "s.0.lws: leader=1/1/0 worker=1/1/0; s.1.lws: leader=1/1/0 worker=0/2/0",
		},
		"a surge group goes with its pods":          {set: ofThree, pods: terminating(groupOf(1, 3, "b")), want: "s.0.lws: leader=0/1/0 worker=0/2/0"},
		"unless it is held":                         {set: ofThree, pods: held(groupOf(1, 3, "b")), want: "s.0.lws: leader=0/1/0 worker=0/2/0; s.1.lws: leader=0/1/0 worker=0/2/0"},
		"old workers are not an updated leader's":   {set: ofThree, pods: slices.Concat(groupOf(0, 2, "a")[1:], groupOf(0, 3, "b")[:1]), want: "s.0.lws: leader=1/1/0 worker=0/2/0"},
		"an old leader alone gets the present size": {set: ofThree, pods: groupOf(0, 2, "a")[:1], want: "s.0.lws: leader=1/1/0 worker=0/2/0"},
		"subgroups that count the leader": {
			set:  subGroups + "{size: 4, subGroupPolicy: {subGroupSize: 2}}",
			want: "s.0.lws: leader=0/1/0 worker.0=0/1/0 worker.1=0/2/0@rack [leader worker.0]@rack",
		},
		"subgroups with the leader on top": {
			set:  subGroups + "{size: 5, subGroupPolicy: {subGroupSize: 2}}",
			want: "s.0.lws: leader=0/1/0 worker.0=0/2/0 worker.1=0/2/0@rack [leader worker.0]@rack",
		},
		"subgroups without the leader": {
			set:  subGroups + "{size: 5, subGroupPolicy: {subGroupSize: 2, subGroupPolicyType: LeaderExcluded}}",
			want: "s.0.lws: leader=0/1/0 worker.0=0/2/0@rack worker.1=0/2/0@rack",
		},
		"subgroups of one":             {set: subGroups + "{size: 3, subGroupPolicy: {subGroupSize: 1}}", want: "s.0.lws: leader=0/1/0 worker.1=0/1/0@rack worker.2=0/1/0@rack"},
		"subgroups without a topology": {set: "spec: {leaderWorkerTemplate: {size: 4, subGroupPolicy: {subGroupSize: 2}}}", want: "s.0.lws: leader=0/1/0 worker=0/3/0"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			set := parse(t, tc.set)
			before := set.DeepCopy()
			if got := outline(workloadOf(t, set, tc.pods)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			if diff := cmp.Diff(before, set); diff != "" {
				t.Errorf("the cache's object has changed:\n%s", diff)
			}
		})
	}
}

func TestPodsThatDoNotExistAreLikeTheRealOnes(t *testing.T) {
	set := parse(t, `
metadata: {annotations: {`+annotationExclusive+`: rack}}
spec:
  replicas: 2
  leaderWorkerTemplate: {size: 3, leaderTemplate: {spec: {containers: [{name: lead}]}}, workerTemplate: {spec: {containers: [{name: work}]}}}`)
	gangs := workloadOf(t, set, nil).Gangs
	last := func(of workload.PodSet) *corev1.Pod { return of.NewPod(of.Missing[len(of.Missing)-1]) }
	leader, worker, stranger := last(gangs[0].PodSets[0]), last(gangs[0].PodSets[1]), last(gangs[1].PodSets[1])
	got := []string{leader.Spec.Containers[0].Name, leader.Labels[labelWorkerIndex], worker.Spec.Containers[0].Name, worker.Labels[labelWorkerIndex]}
	if want := []string{"lead", "0", "work", "2"}; !slices.Equal(got, want) {
		t.Errorf("got the containers and indexes %v, want %v", got, want)
	}
	repels, err := metav1.LabelSelectorAsSelector(leader.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector)
	if err != nil || repels.Matches(labels.Set(worker.Labels)) || !repels.Matches(labels.Set(stranger.Labels)) {
		t.Errorf("the leader repels %v, want only the other group; error %v", repels, err)
	}
}

func TestTooManyPodsAreRefusedAtOnce(t *testing.T) {
	if _, err := describe(parse(t, "spec: {replicas: 2147483647}"), nil); err == nil || !strings.Contains(err.Error(), "at most 100000") {
		t.Errorf("got %v, want the limit", err)
	}
}

func TestTheSizesThatPodsGiveAreBounded(t *testing.T) {
	var pods []*corev1.Pod
	for index := range 3 {
		worker := groupOf(index, 2, "r")[1]
		worker.Annotations[annotationSize] = "50000"
		pods = append(pods, worker)
	}
	if _, err := describe(parse(t, "spec: {}"), pods); err == nil {
		t.Error("three pods have 150,000 described")
	}
}
