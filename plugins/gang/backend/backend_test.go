package backend

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

func newGang(name podspec.Backend) gang {
	return gang{PodGang: &api.PodGang{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: "g", UID: "uid",
			Labels:      map[string]string{api.LabelBackend: string(name), podspec.KeyKAIQueue: "team"},
			Annotations: map[string]string{api.AnnotationTopologyName: "net", "note": "kept"},
		},
		Spec: api.PodGangSpec{PriorityClassName: "high", PodGroups: []api.PodGroup{{Name: "a", MinReplicas: 3}, {Name: "b"}}},
	}}
}

func pack(required, preferred string) *api.TopologyConstraint {
	return &api.TopologyConstraint{PackConstraint: &api.PackConstraint{Required: required, Preferred: preferred}}
}

func groupOf(t *testing.T, g gang) (group, *unstructured.Unstructured) {
	t.Helper()
	b := backends()[podspec.Backend(g.Labels[api.LabelBackend])]
	wanted, err := b.translate(g)
	if err != nil {
		t.Fatal(err)
	}
	kind, _ := b.kind()
	return wanted, wanted.create(kind, g.PodGang)
}

// checkSpec decodes numbers as the client does, since another type would mean a write on every pass.
func checkSpec(t *testing.T, obj *unstructured.Unstructured, text string) {
	t.Helper()
	var want fields
	if err := utilyaml.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, obj.Object["spec"]); diff != "" {
		t.Errorf("spec (-want +got):\n%s", diff)
	}
}

func checkProblem(t *testing.T, err error, words string) {
	t.Helper()
	var p problem
	if (words == "" && err != nil) || (words != "" && (!errors.As(err, &p) || !strings.Contains(string(p), words))) {
		t.Errorf("got %v, want the problem %q", err, words)
	}
}

func TestGroupObjects(t *testing.T) {
	const kaiRoles = `subGroups: [{name: a, minMember: 3}, {name: b, minMember: 0}]`
	tests := map[string]struct {
		backend podspec.Backend
		change  func(*gang)
		want    string
	}{
		"KAI": {podspec.KAI, func(*gang) {}, `{minMember: 3, queue: team, priorityClassName: high, ` + kaiRoles + `}`},
		"KAI nests constraints": {podspec.KAI, func(g *gang) {
			g.Spec.TopologyConstraint, g.Spec.PodGroups[0].TopologyConstraint = pack("zone", "block"), pack("", "host")
			g.Spec.TopologyConstraintGroupConfigs = []api.TopologyConstraintGroupConfig{{Name: "ab", PodGroupNames: []string{"a", "b"}, TopologyConstraint: pack("rack", "")}}
		}, `{minMember: 3, queue: team, priorityClassName: high,
			topologyConstraint: {topology: net, requiredTopologyLevel: zone, preferredTopologyLevel: block},
			subGroups: [
				{name: ab, minSubGroup: 2, topologyConstraint: {topology: net, requiredTopologyLevel: rack}},
				{name: a, minMember: 3, parent: ab, topologyConstraint: {topology: net, preferredTopologyLevel: host}},
				{name: b, minMember: 0, parent: ab}]}`},
		"KAI keeps the replica's requirement, under the Topology that the binding names": {podspec.KAI, func(g *gang) {
			g.Spec.ReplicaTopologyConstraint, g.Spec.TopologyConstraint = pack("zone", ""), pack("", "rack")
			g.binding = newBinding(topologyapi.SchedulerTopologyBinding{SchedulerName: kaiScheduler, TopologyReference: "theirs"})
		}, `{minMember: 3, queue: team, priorityClassName: high,
			topologyConstraint: {topology: theirs, requiredTopologyLevel: zone, preferredTopologyLevel: rack}, ` + kaiRoles + `}`},
		"Volcano has no empty subgroup": {podspec.Volcano, func(*gang) {}, `{minMember: 3, queue: default, priorityClassName: high, subGroupPolicy: [
			{name: a, subGroupSize: 3, minSubGroups: 1, labelSelector: {matchLabels: {grove.io/podclique: a}}, matchLabelKeys: [grove.io/podclique]}]}`},
		"coscheduling drops a preference": {podspec.Coscheduling, func(g *gang) { g.Spec.TopologyConstraint = pack("", "rack") }, `{minMember: 3}`},
		"coscheduling needs one member":   {podspec.Coscheduling, func(g *gang) { g.Spec.PodGroups = nil }, `{minMember: 1}`},
		"native":                          {podspec.Native, func(*gang) {}, `{priorityClassName: high, schedulingPolicy: {gang: {minCount: 3}}}`},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			g := newGang(tc.backend)
			tc.change(&g)
			_, obj := groupOf(t, g)
			checkSpec(t, obj, tc.want)
			if !metav1.IsControlledBy(obj, g) || !cmp.Equal(obj.GetLabels(), g.Labels) || !cmp.Equal(obj.GetAnnotations(), map[string]string{"note": "kept"}) {
				t.Errorf("got the metadata %v", obj.Object["metadata"])
			}
		})
	}
}

func TestSchedulersOwnSettings(t *testing.T) {
	type entries = map[string]string
	inRack := entries{podspec.AnnotationKAITopology: "theirs", podspec.AnnotationKAIRequiredLevel: "rack"}
	tests := map[string]struct {
		backend     podspec.Backend
		annotations entries
		pack        *api.TopologyConstraint
		field       string
		want        any
		problem     string
	}{
		"KAI: preemptibility":          {backend: podspec.KAI, annotations: entries{podspec.KeyKAIPreemptibility: "non-preemptible"}, field: "preemptibility", want: "non-preemptible"},
		"KAI: a misspelt one":          {backend: podspec.KAI, annotations: entries{podspec.KeyKAIPreemptibility: "never"}, problem: `is "never"`},
		"KAI: a required level":        {backend: podspec.KAI, annotations: inRack, field: "topologyConstraint", want: fields{"topology": "theirs", "requiredTopologyLevel": "rack"}},
		"KAI: beside a pack of ours":   {backend: podspec.KAI, annotations: inRack, pack: pack("", "zone"), problem: "remove one"},
		"KAI: a level of no topology":  {backend: podspec.KAI, annotations: entries{podspec.AnnotationKAIRequiredLevel: "rack"}, problem: "needs annotation"},
		"KAI: segments":                {backend: podspec.KAI, annotations: entries{podspec.AnnotationKAISegmentLevel: "rack"}, problem: "not supported"},
		"Volcano: a tier is a must":    {backend: podspec.Volcano, annotations: entries{podspec.AnnotationVolcanoHighestTier: "2"}, field: "networkTopology", want: fields{"mode": "hard", "highestTierAllowed": int64(2)}},
		"Volcano: a mode by itself":    {backend: podspec.Volcano, annotations: entries{podspec.AnnotationVolcanoTopologyMode: "Soft"}, field: "networkTopology", want: fields{"mode": "soft"}},
		"Volcano: a misspelt mode":     {backend: podspec.Volcano, annotations: entries{podspec.AnnotationVolcanoTopologyMode: "firm"}, problem: "hard or soft"},
		"Volcano: a tier by some name": {backend: podspec.Volcano, annotations: entries{podspec.AnnotationVolcanoHighestTier: "rack"}, problem: "number of a tier"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			g := newGang(tc.backend)
			g.Annotations, g.Spec.TopologyConstraint = tc.annotations, tc.pack
			got, err := backends()[tc.backend].translate(g)
			checkProblem(t, err, tc.problem)
			if diff := cmp.Diff(tc.want, got.spec[tc.field]); diff != "" {
				t.Errorf("%s (-want +got):\n%s", tc.field, diff)
			}
		})
	}
}

func TestRequiredPackingIsNeverDropped(t *testing.T) {
	for level, constrain := range map[string]func(*api.PodGangSpec){
		"replica": func(s *api.PodGangSpec) { s.ReplicaTopologyConstraint = pack("rack", "") },
		"gang":    func(s *api.PodGangSpec) { s.TopologyConstraint = pack("rack", "") },
		"role":    func(s *api.PodGangSpec) { s.PodGroups[1].TopologyConstraint = pack("rack", "") },
		"roles": func(s *api.PodGangSpec) {
			s.TopologyConstraintGroupConfigs = []api.TopologyConstraintGroupConfig{{TopologyConstraint: pack("rack", "")}}
		},
	} {
		for _, name := range []podspec.Backend{podspec.Volcano, podspec.Coscheduling, podspec.Native} {
			t.Run(level+" on "+string(name), func(t *testing.T) {
				g := newGang(name)
				constrain(&g.Spec)
				_, err := backends()[name].translate(g)
				checkProblem(t, err, "with the same rack")
			})
		}
	}
}

func TestUpdateKeepsWhatIsTheSchedulers(t *testing.T) {
	g := newGang(podspec.KAI)
	_, live := groupOf(t, g)
	live.Object["spec"] = fields{"minMember": int64(9), "priorityClassName": "high", "queue": "moved", "markUnschedulable": true}
	live.SetLabels(map[string]string{podspec.KeyKAIQueue: "moved"})

	g.UID, g.Spec.PriorityClassName, g.Spec.PodGroups = "successor", "", g.Spec.PodGroups[:1]
	g.Labels[podspec.LabelKAINodePool] = "big"
	wanted, _ := groupOf(t, g)
	wanted.update(live, g.PodGang)
	checkSpec(t, live, `{minMember: 3, queue: moved, markUnschedulable: true, subGroups: [{name: a, minMember: 3}]}`)
	if live.GetLabels()[podspec.KeyKAIQueue] != "moved" || live.GetLabels()[podspec.LabelKAINodePool] != "" || !metav1.IsControlledBy(live, g) {
		t.Errorf("got the metadata %v", live.Object["metadata"])
	}
}

func TestKAIMustKnowTheTopology(t *testing.T) {
	tests := map[string]struct {
		change func(*gang)
		want   string
	}{
		"in step":                        {func(*gang) {}, ""},
		"no binding":                     {func(g *gang) { g.binding = nil }, "ClusterTopologyBinding"},
		"not served":                     {func(g *gang) { g.binding.Status.SchedulerTopologyStatuses = nil }, "does not serve"},
		"drifted":                        {func(g *gang) { g.binding.Status.SchedulerTopologyStatuses[0] = *kaiStatus(false) }, "differs"},
		"not required":                   {func(g *gang) { g.binding, g.Spec.ReplicaTopologyConstraint = nil, pack("", "rack") }, ""},
		"a scaled gang that could stray": {func(g *gang) { g.Labels[api.LabelBaseGang] = "base" }, "no affinity"},
		"a scaled gang that is tied": {func(g *gang) {
			g.Labels[api.LabelBaseGang] = "base"
			podspec.TieToGang(&g.gated[0].Spec, "base", "rack")
		}, ""},
		"a replacement that is tied to its own gang": {func(g *gang) {
			g.Labels[api.LabelBaseGang] = "base"
			podspec.TieToGang(&g.gated[0].Spec, g.Name, "rack")
		}, ""},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			g := newGang(podspec.KAI)
			g.Spec.ReplicaTopologyConstraint, g.binding, g.gated = pack("rack", ""), newBinding(), []*corev1.Pod{{}}
			g.binding.Status = topologyapi.ClusterTopologyBindingStatus{
				ObservedGeneration: g.binding.Generation, SchedulerTopologyStatuses: []topologyapi.SchedulerTopologyStatus{*kaiStatus(true)},
			}
			tc.change(&g)
			checkProblem(t, kai{}.check(t.Context(), nil, g), tc.want)
		})
	}
}

func TestNativeRefusesPodsOutsideTheGroup(t *testing.T) {
	g := newGang(podspec.Native)
	g.gated = []*corev1.Pod{{}}
	checkProblem(t, native{}.check(t.Context(), nil, g), "no schedulingGroup")
}
