package plan

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// startOver makes every unfinished replica's pod one of an earlier run.
func (p *Plan) startOver() {
	p.Status.Run++
	p.Status.CascadeUntil, p.Unrecorded = nil, true
	for _, slot := range p.Slots(Live, Leaving) {
		slot.State = Outdated
		slot.forgetPod()
	}
}

func (p *Plan) ofEarlierRun(pod *corev1.Pod) bool {
	run, _ := strconv.ParseInt(pod.Annotations[api.AnnotationRun], 10, 32) // an adopted pod has none
	return int32(run) < p.Status.Run
}

// restartedAt is the latest restart that the user has asked of a role, or zero.
func (p *Plan) restartedAt(role *Role) time.Time {
	annotations := p.Job.GetAnnotations()
	return slices.MaxFunc([]time.Time{
		parseTime(annotations[api.AnnotationRestartedAt]), parseTime(annotations[api.AnnotationRestartedAt+"-"+role.Name]),
	}, time.Time.Compare)
}

func (p *Plan) awaitsRestart(slot *Slot) bool {
	return p.restartedAt(slot.Role).After(parseTime(slot.Pod.Annotations[api.AnnotationRestartedAt]))
}

// parseTime returns zero for what is no time.
func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

// PodsToDelete lists the pods to delete now.
func (p *Plan) PodsToDelete() []*corev1.Pod {
	pods := maps.Clone(p.Observed.Pods)
	switch {
	case p.Status.Finished():
		maps.DeleteFunc(pods, func(_ string, pod *corev1.Pod) bool { return !p.cleans(pod) })
	case !p.Job.Policy().Suspend:
		if p.EditPending() {
			// The pods that run on count on these.
			for name := range p.droppedPods() {
				delete(pods, name)
			}
		}
		for _, role := range p.Roles {
			for _, slot := range role.Slots {
				if p.keeps(slot) {
					delete(pods, slot.Name)
				}
			}
		}
	}
	maps.DeleteFunc(pods, func(_ string, pod *corev1.Pod) bool { return kube.Deleting(pod) || kube.Paused(pod) })
	return slices.SortedFunc(maps.Values(pods), kube.ComparePods)
}

func (p *Plan) keeps(slot *Slot) bool {
	switch {
	case slot.Pod == nil || slot.State == Live:
		return true
	case slot.Finished():
		// A pod that runs here was made before its predecessor's end was known.
		return p.ended(slot.Pod)
	}
	due := p.ReplacedAt(slot)
	p.recheckAt(due)
	return p.now.Before(due)
}
