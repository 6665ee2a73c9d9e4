package storage

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/cmi"
	"github.com/kubectl-grove/grove/plugins/storage/plan"
)

// rig joins one object to an array whose calls fail by the label's name, as labelReconciler.advance does.
type rig struct {
	rt     api.ResourceTopology
	s      setback
	labels sets.Set[string]
	faults map[string]codes.Code
	calls  map[string]int
}

// newRig has the volume v, and the pods p0 and up.
func newRig(pods int) *rig {
	r := &rig{labels: sets.New[string](), faults: map[string]codes.Code{}}
	r.rt.Spec.Tags = []api.Tag{api.VolumeTag("v")}
	for i := range pods {
		r.rt.Spec.Tags = append(r.rt.Spec.Tags, api.PodTag("n", fmt.Sprint("p", i)))
	}
	return r
}

func (r *rig) Create(_ context.Context, label cmi.Label, _ string) error {
	return r.change(label.Name, r.labels.Insert)
}

func (r *rig) Delete(_ context.Context, label cmi.Label) error {
	return r.change(label.Name, r.labels.Delete)
}

// change takes effect if it succeeds, and also if it times out.
func (r *rig) change(name string, apply func(...string) sets.Set[string]) error {
	r.calls[name]++
	code := r.faults[name]
	if code == codes.OK || code == codes.DeadlineExceeded {
		apply(name)
	}
	if code == codes.OK {
		return nil
	}
	return &cmi.Error{Code: code}
}

func (r *rig) round() {
	r.calls = map[string]int{}
	for more := true; more; more = r.s.goesOn(plan.Calls(&r.rt)) {
		batch := r.s.batch(plan.Calls(&r.rt), "")
		certain := plan.Announce(&r.rt.Status, batch)
		o := new(provider).call(context.Background(), r, "a.1", batch)
		r.s.note(o)
		plan.Record(&r.rt.Status, o.done)
		plan.Withdraw(&r.rt.Status, o.void, certain)
	}
	r.s.rest(time.Unix(1, 0))
}

func (r *rig) deleteObject() { r.rt.DeletionTimestamp = new(metav1.Unix(1, 0)) }

func TestFaultsThatLastHoldUpNoOtherLabel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods := rapid.IntRange(1, 3*batchSize).Draw(t, "pods")
		r, hangs := newRig(pods), 0
		deleting := rapid.Bool().Draw(t, "deleting")
		answers := rapid.SampledFrom([]codes.Code{codes.Unknown, codes.InvalidArgument})
		if deleting {
			r.round()
			r.deleteObject()
			r.faults["v"] = answers.Draw(t, "the volume's fault")
		}
		for i := range rapid.IntRange(0, pods).Draw(t, "the first pods that fail") {
			r.faults[fmt.Sprint("p", i)] = answers.Draw(t, "fault")
		}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, pods-1), 0, 3).Draw(t, "pods that hang") {
			r.faults[fmt.Sprint("p", i)] = codes.DeadlineExceeded
			hangs++
		}
		// Twice over: once for the labels without a fault, and once for those that have failed and are well again.
		for range 2 {
			for range hangs + 1 {
				r.round()
				for name, n := range r.calls {
					if n > 1 {
						t.Fatalf("%d calls about %s in one round", n, name)
					}
				}
			}
			for _, tag := range r.rt.Spec.Tags {
				if r.faults[tag.Name] == codes.OK && r.labels.Has(tag.Name) == deleting {
					t.Fatalf("%s is held up", tag.Name)
				}
			}
			delete(r.faults, fmt.Sprint("p", rapid.IntRange(0, pods-1).Draw(t, "heals")))
		}
	})
}

func TestPodsWaitForTheirVolumeButRemovalsDoNot(t *testing.T) {
	r := newRig(2)
	r.rt.Status.Tags = []api.Tag{api.PodTag("n", "old")}
	r.faults = map[string]codes.Code{"v": codes.Unknown, "old": codes.Unknown}
	for range 3 {
		if r.round(); len(r.calls) != 2 || r.calls["v"] != 1 || r.calls["old"] != 1 {
			t.Fatalf("got calls %v", r.calls)
		}
	}
	clear(r.faults)
	if r.round(); !r.labels.Equal(sets.New("v", "p0", "p1")) {
		t.Errorf("got labels %v", r.labels)
	}
}

func TestARoundEndsInItsGravestFailure(t *testing.T) {
	for want, faults := range map[string]map[string]codes.Code{
		api.ReasonTimeout: {"p0": codes.Unknown, "p1": codes.DeadlineExceeded},
		api.ReasonFailed:  {"p0": codes.Unknown, "p149": codes.InvalidArgument},
		api.ReasonRefused: {"p0": codes.InvalidArgument},
	} {
		r := newRig(150)
		r.faults = faults
		if r.round(); r.s.failure == nil || reasonOf(r.s.failure) != want {
			t.Errorf("got %v, want %s", r.s.failure, want)
		}
	}
}

func TestALabelIsForgottenOnlyIfItCannotBeThere(t *testing.T) {
	for name, tc := range map[string]struct {
		creates   []codes.Code
		delete    codes.Code
		forgotten bool
	}{
		"refused all along":         {[]codes.Code{codes.InvalidArgument, codes.InvalidArgument}, codes.InvalidArgument, true},
		"created":                   {[]codes.Code{codes.OK}, codes.InvalidArgument, false},
		"perhaps created":           {[]codes.Code{codes.DeadlineExceeded}, codes.InvalidArgument, false},
		"perhaps, and then refused": {[]codes.Code{codes.DeadlineExceeded, codes.InvalidArgument}, codes.InvalidArgument, false},
		"not found":                 {[]codes.Code{codes.OK}, codes.NotFound, true},
	} {
		r := newRig(0)
		for _, code := range tc.creates {
			r.faults["v"] = code
			r.round()
		}
		r.deleteObject()
		r.faults["v"] = tc.delete
		if r.round(); (len(plan.Calls(&r.rt)) == 0) != tc.forgotten {
			t.Errorf("%s: got %+v", name, r.rt.Status)
		}
	}
}
