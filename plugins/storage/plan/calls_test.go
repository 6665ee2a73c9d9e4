package plan

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/storage/api"
)

func TestCallsAreInOrder(t *testing.T) {
	pod := func(name string) api.Tag { return api.PodTag("n", name) }
	service := api.Tag{Reference: api.Reference{Kind: "Service", Name: "s"}}
	rt := &api.ResourceTopology{
		Spec:   api.ResourceTopologySpec{Tags: []api.Tag{pod("new"), service, pod("kept"), api.VolumeTag("v"), pod("doubtful"), pod("new")}},
		Status: api.ResourceTopologyStatus{Tags: []api.Tag{pod("old"), pod("kept"), pod("doubtful")}, UnconfirmedTags: []api.Tag{pod("doubtful"), pod("stray")}},
	}
	expect(t, []Call{{pod("old"), true}, {pod("stray"), true}, {api.VolumeTag("v"), false}, {pod("new"), false}, {pod("doubtful"), false}}, Calls(rt))
	rt.DeletionTimestamp = new(metav1.Unix(1, 0))
	expect(t, []Call{{pod("old"), true}, {pod("kept"), true}, {pod("doubtful"), true}, {pod("stray"), true}}, Calls(rt))
}

func TestDeletingAStrayVolumeLabelBringsBackTheRightOne(t *testing.T) {
	right := api.VolumeTag("right")
	rt := &api.ResourceTopology{
		Spec: api.ResourceTopologySpec{Tags: []api.Tag{right}}, Status: api.ResourceTopologyStatus{Tags: []api.Tag{right, api.VolumeTag("stray")}},
	}
	Record(&rt.Status, Calls(rt))
	expect(t, []Call{{Tag: right}}, Calls(rt))
}

func TestAStrayVolumeLabelThatGoesLastTakesTheRightOneAlong(t *testing.T) {
	var status api.ResourceTopologyStatus
	Record(&status, []Call{{Tag: api.VolumeTag("right")}, {api.VolumeTag("stray"), true}})
	expect(t, 0, len(status.Tags))
}

// Each call may fail before or after it takes effect, and each pass may die before it records anything.
func TestNoFailureHidesALabel(t *testing.T) {
	tags := []api.Tag{api.VolumeTag("v"), api.PodTag("a", "x"), api.PodTag("a", "y"), api.PodTag("b", "x")}
	rapid.Check(t, func(t *rapid.T) {
		rt, array := &api.ResourceTopology{}, sets.New[api.Reference]()
		pass := func(luck func(what string) bool) {
			calls := Calls(rt)
			Announce(&rt.Status, calls)
			var done []Call
			for _, call := range calls {
				if !luck("takes effect") {
					continue
				}
				if array.Insert(call.Reference); call.Delete {
					array.Delete(call.Reference)
				}
				if luck("is answered") {
					done = append(done, call)
				}
			}
			if luck("survives") {
				Record(&rt.Status, done)
			}
		}
		for range rapid.IntRange(1, 12).Draw(t, "passes") {
			rt.Spec.Tags = rapid.SliceOf(rapid.SampledFrom(tags)).Draw(t, "wanted")
			pass(func(what string) bool { return rapid.Bool().Draw(t, what) })
			possible := references(rt.Status.Tags).Union(references(rt.Status.UnconfirmedTags))
			if !array.IsSuperset(Confirmed(&rt.Status)) || !possible.IsSuperset(array) {
				t.Fatalf("the array has %v, and the status is %+v", array, rt.Status)
			}
		}
		pass(func(string) bool { return true })
		if !maps.Equal(array, references(rt.Spec.Tags)) || len(Calls(rt))+len(rt.Status.UnconfirmedTags) > 0 || len(rt.Status.Tags) != len(array) {
			t.Fatalf("after a pass without faults the array has %v, and the object is %+v", array, rt)
		}
	})
}
