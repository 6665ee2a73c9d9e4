package integration

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// step changes the room or the set of tenPods, and says how the pods then stand.
type step struct {
	// open uncordons so many more nodes.
	open int
	// set and groups are new replica counts.
	set    int
	groups map[string]int

	running, gated int
	// whole counts the gangs whose minimum runs.
	whole int
}

type gangScenario struct {
	name      string
	allNeeded bool
	steps     []step
}

func gangScenarios() []gangScenario {
	first, second := map[string]int{"s-0-g": 3}, map[string]int{"s-1-g": 3}
	allTen := step{open: 10, running: 10, whole: 1}
	minimalTen := step{open: 10, running: 10, whole: 2}
	return []gangScenario{
		{"GS1 nine nodes place none, a tenth all", true, []step{
			{open: 9, gated: 10}, {open: 1, running: 10, whole: 1},
		}},
		{"GS2 a new group replica waits for all its nodes", true, []step{
			allTen, {groups: first, running: 10, gated: 4, whole: 1},
			{open: 3, running: 10, gated: 4, whole: 1}, {open: 1, running: 14, whole: 2},
		}},
		{"GS3 a new set replica waits for room", true, []step{
			allTen, {set: 2, running: 10, gated: 10, whole: 1},
			{open: 9, running: 10, gated: 10, whole: 1}, {open: 1, running: 20, whole: 2},
		}},
		{"GS4 each addition waits, then runs", true, []step{
			allTen,
			{groups: first, running: 10, gated: 4, whole: 1}, {open: 4, running: 14, whole: 2},
			{set: 2, running: 14, gated: 10, whole: 2}, {open: 10, running: 24, whole: 3},
			{groups: second, running: 24, gated: 4, whole: 3}, {open: 4, running: 28, whole: 4},
		}},
		{"GS5 the minimum is one of each role", false, []step{
			{open: 2, gated: 10}, {open: 1, running: 3, gated: 7, whole: 1}, {open: 7, running: 10, whole: 2},
		}},
		{"GS6 a new group replica's minimum goes before its rest", false, []step{
			minimalTen, {groups: first, running: 10, gated: 4, whole: 2},
			{open: 2, running: 12, gated: 2, whole: 3}, {open: 2, running: 14, whole: 3},
		}},
		{"GS7 base minimum, scaled minimum, then extras", false, []step{
			{open: 2, gated: 10}, {open: 1, running: 3, gated: 7, whole: 1}, {open: 2, running: 5, gated: 5, whole: 2},
			{open: 5, running: 10, whole: 2}, {groups: first, running: 10, gated: 4, whole: 2},
			{open: 1, running: 10, gated: 4, whole: 2}, {open: 1, running: 12, gated: 2, whole: 3}, {open: 2, running: 14, whole: 3},
		}},
		{"GS8 the group grows while pending", false, []step{
			{open: 2, gated: 10}, {groups: first, gated: 14},
			{open: 1, running: 3, gated: 11, whole: 1}, {open: 4, running: 7, gated: 7, whole: 3}, {open: 7, running: 14, whole: 3},
		}},
		{"GS9 the set grows once running", false, []step{
			minimalTen, {set: 2, running: 10, gated: 10, whole: 2},
			{open: 3, running: 13, gated: 7, whole: 3}, {open: 7, running: 20, whole: 4},
		}},
		{"GS10 the set grows while pending", false, []step{
			{open: 2, gated: 10}, {set: 2, gated: 20},
			{open: 4, running: 6, gated: 14, whole: 2}, {open: 4, running: 10, gated: 10, whole: 4}, {open: 10, running: 20, whole: 4},
		}},
		{"GS11 the minimum comes first at each scaling", false, []step{
			minimalTen,
			{groups: first, running: 10, gated: 4, whole: 2}, {open: 2, running: 12, gated: 2, whole: 3}, {open: 2, running: 14, whole: 3},
			{set: 2, running: 14, gated: 10, whole: 3}, {open: 3, running: 17, gated: 7, whole: 4}, {open: 7, running: 24, whole: 5},
			{groups: second, running: 24, gated: 4, whole: 5}, {open: 2, running: 26, gated: 2, whole: 6}, {open: 2, running: 28, whole: 6},
		}},
		{"GS12 set and groups grow while pending", false, []step{
			{open: 2, gated: 10}, {set: 2, gated: 20}, {groups: map[string]int{"s-0-g": 3, "s-1-g": 3}, gated: 28},
			{open: 4, running: 6, gated: 22, whole: 2}, {open: 8, running: 14, gated: 14, whole: 6}, {open: 14, running: 28, whole: 6},
		}},
	}
}

func TestGangScenariosOnDemand(t *testing.T) {
	for _, scenario := range gangScenarios() {
		t.Run(scenario.name, func(t *testing.T) { scenario.play(onDemand(t)) })
	}
}

// With an agent the nodes return one by one, and the first must not go to whatever is smallest.
func TestGangScenariosWithAgent(t *testing.T) {
	t.Parallel()
	for _, scenario := range gangScenarios() {
		t.Run(scenario.name, func(t *testing.T) { scenario.play(withAgent(t)) })
	}
}

func (s gangScenario) play(w *world) {
	total := 0
	for _, step := range s.steps {
		total += step.open
	}
	closed := w.addNodes(total, cordoned)
	for i, step := range s.steps {
		w.setCordon(false, closed[:step.open]...)
		closed = closed[step.open:]
		if i == 0 {
			w.create(w.tenPods(s.allNeeded))
		}
		if step.set > 0 {
			w.scale(&api.PodCliqueSet{}, "s", step.set)
		}
		for name, replicas := range step.groups {
			w.scale(&api.PodCliqueScalingGroup{}, name, replicas)
		}
		w.converges(fmt.Sprintf("step %d holds", i), func() error {
			whole, err := w.wholeGangs()
			return errors.Join(err, want("whole gangs", whole, step.whole), want("gated, bound, ready", w.tally("s"), tally{step.gated, step.running, step.running}))
		})
	}
}

// wholeGangs counts the gangs whose minimum has nodes. Any other that has a pod past its gate, or no reason yet, is an error.
func (w *world) wholeGangs() (whole int, err error) {
	var gangs gangapi.PodGangList
	w.list(&gangs)
	for _, g := range gangs.Items {
		var pods corev1.PodList
		w.list(&pods, client.MatchingLabels{podspec.LabelGang: g.Name})
		bound, ungated := map[string]int32{}, 0
		for _, pod := range kube.Pointers(pods.Items) {
			if pod.Spec.NodeName != "" {
				bound[pod.Labels[api.LabelClique]]++
			}
			if !podspec.Gated(&pod.Spec) {
				ungated++
			}
		}
		switch waiting := g.Status.Waiting(); {
		case !slices.ContainsFunc(g.Spec.PodGroups, func(group gangapi.PodGroup) bool { return bound[group.Name] < group.MinReplicas }):
			whole++
		case ungated > 0:
			err = errors.Join(err, fmt.Errorf("gang %s is partial", g.Name))
		case waiting == nil || waiting.Reason == string(gangapi.ReasonPodsMissing) || waiting.Reason == string(gangapi.ReasonWaitingForTurn):
			err = errors.Join(err, fmt.Errorf("gang %s has not been judged: %+v", g.Name, waiting))
		}
	}
	return whole, err
}
