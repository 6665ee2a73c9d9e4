package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/storage/api"
)

// Call is one request to the provider.
type Call struct {
	api.Tag
	// Delete is false for a creation.
	Delete bool
}

// Calls lists what is left to tell the array: removals in stored order, then the volume's label, then the pods'.
func Calls(rt *api.ResourceTopology) []Call {
	var wanted []api.Tag
	if !kube.Deleting(rt) {
		wanted = rt.Spec.Tags
	}
	var calls []Call
	seen := sets.New[api.Reference]()
	add := func(call Call) {
		if call.IsLabel() && !seen.Has(call.Reference) {
			calls = append(calls, call)
			seen.Insert(call.Reference)
		}
	}
	keep, present := references(wanted), Confirmed(&rt.Status)
	for _, tag := range slices.Concat(rt.Status.Tags, rt.Status.UnconfirmedTags) {
		if !keep.Has(tag.Reference) {
			add(Call{Tag: tag, Delete: true})
		}
	}
	for _, kind := range []string{api.KindVolume, api.KindPod} {
		for _, tag := range wanted {
			if tag.Kind == kind && !present.Has(tag.Reference) {
				add(Call{Tag: tag})
			}
		}
	}
	return calls
}

// Confirmed holds the labels that are certainly on the array.
func Confirmed(status *api.ResourceTopologyStatus) sets.Set[api.Reference] {
	return references(status.Tags).Difference(references(status.UnconfirmedTags))
}

// Announce notes that calls are about to be made. Stored first, it lets the process die at any
// point, or a call fail after it took effect, without a label on the array that nobody knows of.
func Announce(status *api.ResourceTopologyStatus, calls []Call) {
	announced := references(status.UnconfirmedTags)
	for _, call := range calls {
		if !announced.Has(call.Reference) {
			status.UnconfirmedTags = append(status.UnconfirmedTags, call.Tag)
		}
	}
}

// Record notes the calls that succeeded.
func Record(status *api.ResourceTopologyStatus, done []Call) {
	settled := sets.New[api.Reference]()
	for _, call := range done {
		settled.Insert(call.Reference)
	}
	isSettled := func(tag api.Tag) bool { return settled.Has(tag.Reference) }
	status.UnconfirmedTags = slices.DeleteFunc(status.UnconfirmedTags, isSettled)
	// The array deletes a volume's own label whatever name is given.
	wiped := slices.ContainsFunc(done, func(call Call) bool { return call.Delete && call.Kind == api.KindVolume })
	status.Tags = slices.DeleteFunc(status.Tags, func(tag api.Tag) bool { return isSettled(tag) || (wiped && tag.Kind == api.KindVolume) })
	for _, call := range done {
		if !call.Delete {
			status.Tags = append(status.Tags, call.Tag)
		}
	}
}
