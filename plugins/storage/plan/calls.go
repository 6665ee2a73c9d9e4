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

// CreatesVolume reports whether this is the call that pods' new labels wait for.
func (c Call) CreatesVolume() bool { return !c.Delete && c.Kind == api.KindVolume }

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
// It returns the labels that were in no doubt before.
func Announce(status *api.ResourceTopologyStatus, calls []Call) (certain sets.Set[api.Reference]) {
	announced, certain := references(status.UnconfirmedTags), sets.New[api.Reference]()
	for _, call := range calls {
		if !announced.Has(call.Reference) {
			status.UnconfirmedTags = append(status.UnconfirmedTags, call.Tag)
			certain.Insert(call.Reference)
		}
	}
	return certain
}

// Withdraw takes back the announcement of calls that were refused or never made. A doubt from an earlier call stays.
func Withdraw(status *api.ResourceTopologyStatus, void []Call, certain sets.Set[api.Reference]) {
	status.UnconfirmedTags = slices.DeleteFunc(status.UnconfirmedTags, func(tag api.Tag) bool {
		return certain.Has(tag.Reference) && slices.ContainsFunc(void, func(call Call) bool { return call.Reference == tag.Reference })
	})
}

// Record notes the calls that succeeded.
func Record(status *api.ResourceTopologyStatus, done []Call) {
	settled := sets.New[api.Reference]()
	for _, call := range done {
		settled.Insert(call.Reference)
	}
	isSettled := func(tag api.Tag) bool { return settled.Has(tag.Reference) }
	status.UnconfirmedTags = slices.DeleteFunc(status.UnconfirmedTags, isSettled)
	status.Tags = slices.DeleteFunc(status.Tags, isSettled)
	for _, call := range done {
		switch {
		case !call.Delete:
			status.Tags = append(status.Tags, call.Tag)
		case call.Kind == api.KindVolume:
			// The array deletes a volume's own label whatever name is given.
			status.Tags = slices.DeleteFunc(status.Tags, func(tag api.Tag) bool { return tag.Kind == api.KindVolume })
		}
	}
}
