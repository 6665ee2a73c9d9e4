package plan

import (
	"errors"
	"sort"
	"strconv"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// tenThousandPods has 5,000 replicas of the cliques a and b, of one pod each.
func tenThousandPods() *api.PodCliqueSet {
	set := &api.PodCliqueSet{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Spec: api.PodCliqueSetSpec{Replicas: 5000}}
	for _, name := range []string{"a", "b"} {
		set.Spec.Template.Cliques = append(set.Spec.Template.Cliques, api.CliqueTemplate{Name: name, Spec: api.PodCliqueSpec{
			Replicas: 1, PodSpec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app:1"}}},
		}})
	}
	return set
}

func TestWhatMultipliesIsWeighed(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	inOneGroup := func(set *api.PodCliqueSet) {
		size := set.Spec.Replicas
		set.Spec.Replicas = 1
		set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"a", "b"}, Replicas: &size, MinAvailable: &size}}
	}
	for name, tc := range map[string]struct {
		change func(*api.PodCliqueSet, *api.CliqueTemplate)
		heavy  bool
	}{
		"small pods": {func(*api.PodCliqueSet, *api.CliqueTemplate) {}, false},
		"small pods in order": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) {
			s.Spec.Template.StartupType = api.InOrder
		}, false},
		"small pods in one gang": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) { inOneGroup(s) }, false},
		"a few large pods": {func(s *api.PodCliqueSet, a *api.CliqueTemplate) {
			s.Spec.Replicas, a.Spec.PodSpec.Containers[0].Args = 100, []string{long}
		}, false},
		"replicas alone": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) { s.Spec.Replicas = 50_000 }, true},
		"a long argument": {func(_ *api.PodCliqueSet, a *api.CliqueTemplate) {
			a.Spec.PodSpec.Containers[0].Args = []string{long}
		}, true},
		"many small structs": {func(_ *api.PodCliqueSet, a *api.CliqueTemplate) {
			a.Spec.PodSpec.Tolerations = make([]corev1.Toleration, 1000)
		}, true},
		"a clique's annotation": {func(_ *api.PodCliqueSet, a *api.CliqueTemplate) { a.Annotations = map[string]string{"a": long} }, true},
		"the set's annotation, on every gang": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) {
			s.Annotations = map[string]string{"a": long}
		}, true},
		"what kubectl apply records, which no child gets": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) {
			s.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: long}
		}, false},
		"a group's annotation": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) {
			s.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"a"}, Annotations: map[string]string{"a": long}}}
		}, true},
		"an autoscaler's metrics": {func(_ *api.PodCliqueSet, a *api.CliqueTemplate) {
			a.Spec.AutoScalingConfig = &api.AutoScalingConfig{MaxReplicas: 1, Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.MetricSourceType(long)}}}
		}, true},
		"many claims": {func(_ *api.PodCliqueSet, a *api.CliqueTemplate) {
			for i := range api.MaxSharing {
				a.ResourceSharing = append(a.ResourceSharing, api.ResourceSharing{Name: "t" + strconv.Itoa(i), Scope: api.PerReplica})
			}
		}, true},
		"a large claim": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) {
			inline := api.ResourceClaimTemplate{Name: "t"}
			inline.TemplateSpec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: long}}}
			s.Spec.Template.ResourceClaimTemplates = []api.ResourceClaimTemplate{inline}
			s.Spec.Template.ResourceSharing = []api.SetResourceSharing{{ResourceSharing: api.ResourceSharing{Name: "t", Scope: api.PerReplica}}}
		}, true},
		"every pod of a group after every other": {func(s *api.PodCliqueSet, _ *api.CliqueTemplate) {
			inOneGroup(s)
			s.Spec.Template.StartupType = api.InOrder
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			set := tenThousandPods()
			tc.change(set, &set.Spec.Template.Cliques[0])
			if err := Check(set); err != nil {
				t.Fatal(err)
			}
			if _, err := NewLayout(set, Observe(set, Labelled{}), time.Time{}); errors.Is(err, ErrMemoryLimit) != tc.heavy || (err != nil) != tc.heavy {
				t.Errorf("got %v, want too heavy: %t", err, tc.heavy)
			}
		})
	}
}

func TestAnOutdatedCliqueIsWeighedByItsOwnTemplate(t *testing.T) {
	set := tenThousandPods()
	set.Spec.Replicas = 1
	old := &api.PodClique{Spec: *set.Spec.Template.Cliques[0].Spec.DeepCopy()}
	old.Spec.Replicas = 5000
	observed := Observe(set, Labelled{})
	observed.Cliques["s-0-a"] = old
	if _, err := NewLayout(set, observed, time.Time{}); err != nil {
		t.Fatal(err)
	}
	old.Spec.PodSpec.Containers[0].Args = []string{strings.Repeat("x", 100<<10)}
	if _, err := NewLayout(set, observed, time.Time{}); !errors.Is(err, ErrMemoryLimit) {
		t.Errorf("got %v, want it refused", err)
	}
}

func TestTheHeaviestSetCanBeUpdated(t *testing.T) {
	build := func(copies int32, image string, argument int) *api.PodCliqueSet {
		set := tenThousandPods()
		set.Spec.Replicas = 1
		set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"a", "b"}, Replicas: &copies}}
		main := &set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0]
		main.Image, main.Args = image, []string{strings.Repeat("x", argument)}
		return set
	}
	const copies = 100
	longest := sort.Search(2<<20, func(n int) bool { return CheckMemory(build(copies, "app:1", n+1)) != nil })
	for name, tc := range map[string]struct {
		argument, surge int
		refused         bool
	}{
		"to a template of the same weight": {argument: longest},
		"to a lighter one":                 {argument: 1},
		"with a surge":                     {argument: longest, surge: copies},
		"not to a heavier one":             {argument: longest + 1024, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			old := build(copies, "app:1", longest)
			observed := Observe(old, Labelled{})
			running, err := NewLayout(old, observed, time.Time{})
			if err != nil {
				t.Fatal(err)
			}
			group := running.WantedGroups()[0]
			group.Status.UpdateProgress = &api.GroupUpdateProgress{}
			observed.Groups[group.Name] = group
			for _, clique := range running.WantedCliques() {
				observed.Cliques[clique.Name] = clique
				observed.Pods[clique.Name] = []*corev1.Pod{{
					ObjectMeta: metav1.ObjectMeta{Labels: clique.Labels, OwnerReferences: []metav1.OwnerReference{{Controller: ptr.To(true)}}},
					Spec:       corev1.PodSpec{NodeName: "n"},
					Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
				}}
			}

			set := build(copies, "app:2", tc.argument)
			set.Spec.UpdateStrategy = &api.UpdateStrategy{RollingUpdate: &api.RollingUpdate{MaxSurge: ptr.To(intstr.FromInt(tc.surge))}}
			set.Status.UpdateProgress = &api.SetUpdateProgress{CurrentlyUpdating: []api.ReplicaUpdateProgress{{}}}
			l, err := NewLayout(set, observed, time.Time{})
			if lint := CheckMemory(set); (lint != nil) != tc.refused || (err != nil) != tc.refused {
				t.Fatalf("lint says %v and the layout %v; want refused: %t", lint, err, tc.refused)
			}
			if err == nil && len(l.Groups[0].Surge) != tc.surge {
				t.Errorf("got a surge of %d, want %d", len(l.Groups[0].Surge), tc.surge)
			}
		})
	}
}
