package cli

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/plan"
)

// state is how the array stands with a label.
type state string

const (
	labelled state = "Labelled"
	pending  state = "Pending"
	removing state = "Removing"
	failed   state = "Failed"
	// exempt is a pod that does not earn a label, or not yet.
	exempt state = "Exempt"
	// untracked is a volume without a ResourceTopology.
	untracked state = "Untracked"
	unknown   state = "Unknown"
)

type label struct {
	State state `json:"label"`
	// Problem goes with the state failed.
	Problem string `json:"problem,omitempty"`
}

// record is a ResourceTopology, ready for many look-ups.
type record struct {
	*api.ResourceTopology
	// confirmed labels are on the array, and possible ones may be.
	confirmed, possible sets.Set[api.Reference]
}

func newRecord(rt *api.ResourceTopology) *record {
	r := &record{rt, plan.Confirmed(&rt.Status), plan.Confirmed(&rt.Status)}
	for _, tag := range rt.Status.UnconfirmedTags {
		r.possible.Insert(tag.Reference)
	}
	return r
}

// lagging is the state of a label that has yet to change, unless a fault keeps it from doing so.
func (r *record) lagging(otherwise state) label {
	if trouble := r.Status.Trouble(); trouble != nil {
		return label{failed, trouble.Reason + ": " + trouble.Message}
	}
	return label{State: otherwise}
}

func (s *snapshot) noRecord(src source) label {
	if src.Volume != "" && (s.volumesDenied || s.topologiesDenied) {
		return label{State: unknown}
	}
	return label{State: untracked}
}

// podLabel goes by the pod rather than by the spec, which is only as fresh as the last reconciler that ran.
func (s *snapshot) podLabel(u use) label {
	r := s.records[onArray(u.source)]
	if r == nil {
		return s.noRecord(u.source)
	}
	switch tag, earned := api.PodTag(u.Namespace, u.Pod).Reference, plan.Uses(u.pod, u.Claim); {
	case earned && r.confirmed.Has(tag) && !kube.Deleting(r):
		return label{State: labelled}
	case earned && !kube.Deleting(r):
		return r.lagging(pending)
	case earned || r.possible.Has(tag):
		return r.lagging(removing)
	default:
		return label{State: exempt}
	}
}

// volumeLabel sums up all the labels of a volume.
func (s *snapshot) volumeLabel(src source) label {
	switch r := s.records[onArray(src)]; {
	case r == nil:
		return s.noRecord(src)
	case kube.Deleting(r):
		return r.lagging(removing)
	case len(plan.Calls(r.ResourceTopology)) > 0:
		return r.lagging(pending)
	default:
		return r.lagging(labelled)
	}
}
