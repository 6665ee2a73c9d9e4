package cli

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// warnings returns the latest warning event about a job since some time, or nil.
type warnings func(since time.Time) *corev1.Event

// viewOf runs the reconciler's own adapter, so that a job's state is right however long ago a reconciler ran.
func (k Kind) viewOf(o *observed, lastWarning warnings) *view.Job {
	j, id := view.NewJob(o.object), k.adapter.ID(o.typed)
	defer j.Finish()
	described, err := k.adapter.Describe(o.typed, o.pods)
	j.Adopted, j.Foreign, j.Seen, j.Replicas.Wanted = true, o.standing != adapter.Adopted || o.off, true, 1
	j.PodLabels, j.Owns = map[string]string{}, func(pod *corev1.Pod) bool { return k.idOf(pod) == id }
	maps.Copy(j.PodLabels, described.PodLabels)
	// A held leader is only a name. Its gang's reason says all there is to say.
	if j.Finalized = slices.ContainsFunc(o.pods, podspec.Held); j.Finalized {
		shown := *o
		shown.pods, o = slices.DeleteFunc(slices.Clone(o.pods), podspec.Held), &shown
	}
	// Pods that have ended outlast a suspension.
	j.Supervisors = len(kube.Filter(o.pods, kube.PodFinished))
	j.Remaining = len(o.pods) - j.Supervisors
	if described.Finite {
		// Each kind has its own field for a TTL.
		j.Run = &view.Run{Failures: described.Failures, Limit: described.Limit, Ended: described.End != nil, Expires: true, Culprit: culprit(o.pods)}
	}

	// The controller holds a job that it finds suspended from its creation, or that is meant to be held.
	j.InKueue = o.kueue.Admits && k.adapter.SuspendField != nil
	arrives := j.Foreign && !o.off && !j.InKueue && described.Suspended && described.Hold != adapter.HoldNever &&
		(o.object.GetGeneration() == 1 || described.Unstarted || adapter.Held(o.object))
	j.Held = arrives || described.Suspended && adapter.Held(o.object) && !j.InKueue && !o.off
	suspended := described.Suspended && !j.Held
	described.Suspended = false
	var w workload.Workload
	if err = cmp.Or(o.unreadable, err); err == nil {
		w, err = k.adapter.Workload(o.typed, described, o.pods)
	}
	if err != nil {
		j.MarkInvalid(err, o.pods, podNode)
		return j
	}

	w.Stored = o.gangs
	k.adapter.KeepGangs(&w, described)
	layout := w
	if described.End != nil {
		layout, _ = k.plan(withoutStatus(o.typed), o.pods...) // without it the pods are shown without roles
	}
	addTree(j, layout, o.pods, !suspended && described.End == nil)
	switch {
	case described.End != nil:
		k.addEnd(j, described.End)
	case suspended:
		j.State, j.Seen = view.Suspended, len(o.gangs) == 0 || j.Remaining == 0
		if j.AddWorkload(workload.Workload{}, false, nil); j.InKueue {
			j.Add(awaitsKueue(j))
		}
	default:
		k.addGangs(j, o, w, lastWarning)
		k.addMissingSingles(j, o, described, lastWarning)
	}
	if arrives {
		j.Foreign, j.Seen, j.Stalled = false, false, "it has not been adopted yet"
	} else if j.Foreign && !o.kueue.Alone && !j.State.Over() && !suspended && len(w.Gangs) > 0 {
		j.Add(k.notAdopted(j, o.off))
	}
	j.EndAtTimeLimit(w)
	return j
}

// withoutStatus is a job as it was before it ran.
func withoutStatus(typed client.Object) client.Object {
	fresh := kube.Copy(typed)
	if status := reflect.ValueOf(fresh).Elem().FieldByName("Status"); status.CanSet() {
		status.SetZero()
	}
	return fresh
}

// addGangs is for a job that should have pods.
func (k Kind) addGangs(j *view.Job, o *observed, w workload.Workload, lastWarning warnings) {
	// A scaled gang is above the job's minimum.
	base := kube.Filter(w.Gangs, func(gang workload.Gang) bool { return gang.Base == "" })
	ready := int32(len(kube.Filter(base, isReady)))
	var unwritten, waiting []string
	for _, gang := range w.Gangs {
		switch stored := o.gangs[gang.Name]; {
		case stored == nil && o.gangs != nil:
			unwritten = append(unwritten, gang.Name)
		case stored != nil:
			j.Topology = cmp.Or(j.Topology, stored.Annotations[gangapi.AnnotationTopologyName])
			if j.Held && gang.Base == "" && len(stored.Admitted()) == 0 {
				waiting = append(waiting, gang.Name)
			}
		}
	}
	available := int(ready) == len(base) && len(base) > 0
	switch {
	case len(w.Gangs) == 0 && j.Remaining == 0:
		j.State = view.Idle
	case len(w.Gangs) == 0:
		// It is ending, or between two stages.
		j.State = view.Running
	case j.Foreign:
	case len(unwritten) > 0:
		j.Seen, j.Stalled = false, "its PodGang "+view.Some(unwritten)+" has not been created yet"
		if event := lastWarning(time.Time{}); event != nil {
			j.AddProblem(event.Reason, event.Message, event.CreationTimestamp.Time)
		}
	case j.Held && len(waiting) == 0 && o.gangs != nil:
		j.Stalled = "it has been admitted, but not resumed yet"
	case j.Held:
		j.Stalled = "it is waiting for admission"
	}
	if !j.Held {
		k.addMissing(j, o, w, lastWarning)
	}
	j.AddWorkload(w, available, nil)
	j.Scheduled = j.Scheduled && len(w.Gangs) > 0
	if j.State == view.Waiting && len(kube.Filter(base, hasBegun)) == len(base) {
		j.State = view.Starting
	}
	if j.Foreign {
		j.Gangs = nil
	}
	if j.Run == nil {
		j.Replicas = view.Count{Ready: ready, Wanted: int32(len(base))}
	} else if available {
		j.Replicas.Ready = 1
	}
	j.Done = available && j.Seen
}

func count(pods []*corev1.Pod, matches func(*corev1.Pod) bool) int32 {
	return int32(len(kube.Filter(pods, matches)))
}

func hasRun(pod *corev1.Pod) bool {
	return kube.PodReady(pod) || pod.Status.Phase == corev1.PodSucceeded
}

func bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

func deferred(set workload.PodSet) int32 {
	if set.Selection == nil {
		return 0
	}
	return set.Selection.DeferredReplicas
}

func isReady(gang workload.Gang) bool {
	return !slices.ContainsFunc(gang.PodSets, func(set workload.PodSet) bool { return count(set.Pods, hasRun) < set.Minimum })
}

// hasBegun reports whether a gang's first stage has nodes.
func hasBegun(gang workload.Gang) bool {
	return slices.ContainsFunc(gang.PodSets, func(set workload.PodSet) bool { return slices.ContainsFunc(set.Pods, bound) }) &&
		!slices.ContainsFunc(gang.PodSets, func(set workload.PodSet) bool { return count(set.Pods, bound) < set.Minimum-deferred(set) })
}
