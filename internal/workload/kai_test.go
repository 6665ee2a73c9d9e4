package workload

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

func TestKAIGroupsOfTwoNamespacesDiffer(t *testing.T) {
	for name, tc := range map[string]struct {
		// storedFor is the back end of a PodGang that names no group. The pod that exists is of podFor, and has joined a group.
		storedFor, podFor, joined, want string
	}{
		"a new gang":                           {want: "a.team"},
		"a gang that is made again":            {podFor: "kai", joined: "a.team", want: "a.team"},
		"a gang that moves to KAI":             {storedFor: "volcano", want: "a.team"},
		"a gang keeps its group":               {storedFor: "kai", want: "a"},
		"so do pods that have lost their gang": {podFor: "kai", want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			w := stored(gang("a", "", 2, 1, 2))
			w.Handover.Backend = podspec.KAI
			if w.Stored["a"].Labels[gangapi.LabelBackend] = tc.storedFor; tc.storedFor == "" {
				delete(w.Stored, "a")
			}
			pod := w.Gangs[0].PodSets[0].Pods[0]
			pod.Labels, pod.Annotations = map[string]string{podspec.KeyBackend: tc.podFor}, map[string]string{gangapi.AnnotationGroupName: tc.joined}
			w.Stored["a"] = w.PodGangs()[0]

			c := creation{client: &recorder{}}
			c.run(t.Context(), w)
			if len(c.created) != 1 {
				t.Fatalf("created %d pods", len(c.created))
			}
			marks, ofGang := c.created[0].Annotations, w.Stored["a"].GroupName()
			if marks["pod-group-name"] != tc.want || marks[gangapi.AnnotationGroupName] != tc.want || ofGang != tc.want {
				t.Errorf("the new pod has %v and its gang names %q, want %q", marks, ofGang, tc.want)
			}
		})
	}
}

func TestAPodThatJoinsARunningKAIGangIsTiedToIt(t *testing.T) {
	rack, block := Pack{Required: "rack"}, Pack{Required: "block"}
	for name, tc := range map[string]struct {
		edit func(*Workload, *Gang)
		want string
	}{
		"to the gang":          {func(_ *Workload, g *Gang) { g.Pack = rack }, "net/rack: grove.io/podgang=a"},
		"to its set's replica": {func(_ *Workload, g *Gang) { g.ReplicaPack = rack }, "net/rack: grove.io/podgang=a"},
		"to its group":         {func(_ *Workload, g *Gang) { g.Groups = []Group{{PodSets: []string{"a", "b"}, Pack: rack}} }, "net/rack: grove.io/podgang=a,kai.scheduler/subgroup-name in (a,b)"},
		"once to each domain":  {func(_ *Workload, g *Gang) { g.Pack, g.ReplicaPack = rack, rack }, "net/rack: grove.io/podgang=a"},
		"to the base gang at first": {
			func(_ *Workload, g *Gang) {
				g.Base, g.ReplicaPack, g.Pack, g.PodSets[0].Pods = "base", block, rack, nil
			},
			"net/block: grove.io/podgang=base",
		},
		"to the base gang if that is enough": {
			func(_ *Workload, g *Gang) { g.Base, g.ReplicaPack, g.Pack = "base", block, block },
			"net/block: grove.io/podgang=base",
		},
		"never to two gangs, since no pod is in both": {
			func(_ *Workload, g *Gang) { g.Base, g.ReplicaPack, g.Pack = "base", block, rack },
			"net/block: grove.io/podgang=a; net/rack: grove.io/podgang=a",
		},
		"not beside its author's affinity": {
			func(_ *Workload, g *Gang) {
				g.Pack, g.PodSets[1].NewPod = rack, func(Slot) *corev1.Pod {
					pod := &corev1.Pod{}
					podspec.TieToGang(&pod.Spec, "cache", "zone")
					return pod
				}
			},
			"zone: grove.io/podgang=cache",
		},
		"not to an empty group":   {edit: func(_ *Workload, g *Gang) { g.Groups = []Group{{PodSets: []string{"b"}, Pack: rack}} }},
		"not to another group":    {edit: func(_ *Workload, g *Gang) { g.Groups = []Group{{PodSets: []string{"a"}, Pack: rack}} }},
		"not for a preference":    {edit: func(_ *Workload, g *Gang) { g.Pack = Pack{Preferred: "rack"} }},
		"not before it has nodes": {edit: func(_ *Workload, g *Gang) { g.Pack, g.PodSets[0].Pods[0].Spec.NodeName = rack, "" }},
		"not where we place it":   {edit: func(w *Workload, g *Gang) { g.Pack, w.Handover.Backend = rack, "" }},
	} {
		t.Run(name, func(t *testing.T) {
			g := gang("a", "", 1, 1, 1)
			g.PodSets = append(g.PodSets, gang("b", "", 1, 0, 1).PodSets...)
			g.PodSets[0].Pods[0].Spec.NodeName = "n0"
			w := stored(g)
			w.Handover.Backend = podspec.KAI
			w.Topology.Binding = &topologyapi.ClusterTopologyBinding{}
			w.Topology.Binding.Spec.Levels = []topologyapi.Level{{Domain: "block", Key: "net/block"}, {Domain: "rack", Key: "net/rack"}}
			tc.edit(&w, &g)

			pod := g.PodSets[1].NewPod(Slot{})
			w.kaiMarks(&g, &g.PodSets[1])(pod)
			var terms []string
			for _, term := range podspec.RequiredPodAffinity(&pod.Spec) {
				terms = append(terms, term.TopologyKey+": "+metav1.FormatLabelSelector(term.LabelSelector))
			}
			if got := strings.Join(terms, "; "); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
