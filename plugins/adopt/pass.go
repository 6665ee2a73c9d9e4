package adopt

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// creationWait is how long an on-demand run stays for another controller to make the pods of a new gang.
const creationWait = 15 * time.Second

// pass is the workload.Plan of an adopted job, whose only children of ours are its PodGangs.
type pass struct {
	*controller
	object   client.Object
	pods     []*corev1.Pod
	job      adapter.Job
	workload workload.Workload
}

// Prepare has nothing to write.
func (p *pass) Prepare(context.Context) (ready bool, err error) { return true, nil }

// Describe returns the job's gangs.
func (p *pass) Describe() workload.Workload {
	w := p.workload
	suspended := p.suspends() && mustHold(w, p.job.Hold, p.job.Suspended)
	for i := range w.Gangs {
		w.Gangs[i].Held = suspended || p.adapter.Leaders && mustHoldLeader(w, i, p.job.Gangs[i].Leader)
	}
	return w
}

// suspends reports whether the job's suspend field is ours to set.
func (p *pass) suspends() bool {
	return (!p.job.Suspended || adapter.Held(p.object)) && p.job.End == nil && p.adapter.SuspendField != nil && p.workload.TimeLimitExceeded() == ""
}

// DeletePods leaves all but the stale ones to the job's controller.
func (p *pass) DeletePods(ctx context.Context) error {
	return kube.Each(kube.Filter(p.job.Stale, func(pod *corev1.Pod) bool { return !kube.Paused(pod) }), func(pod *corev1.Pod) error {
		if err := workload.Untrack(ctx, p.env.Client, pod); err != nil {
			return err
		}
		return kube.Delete(ctx, p.env.Client, pod)
	})
}

// CleanUp suspends or resumes the job, or each of its gangs.
func (p *pass) CleanUp(ctx context.Context) error {
	if p.adapter.Leaders {
		return p.settleLeaders(ctx)
	}
	if !p.suspends() {
		return nil
	}
	// The stored gangs are now as their writes returned them, so a verdict that admission has taken back meanwhile does not count.
	held, action := adapter.Held(p.object), "resumed"
	hold := mustHold(p.workload, p.job.Hold, p.job.Suspended) && (p.job.Suspended || announced(p.workload))
	if held == p.job.Suspended && hold == held {
		return nil
	}
	if hold {
		action = "suspended until it is admitted"
	}
	// The version keeps a suspension that the user has just asked for from being taken for ours.
	return p.patch(engine.As(ctx, action), p.object, p.adapter.SuspendPatch(p.object.GetResourceVersion(), hold, hold))
}

// Report records the first problem, or the end at a time limit, as an event.
func (p *pass) Report(ctx context.Context, outcome workload.Outcome) (result engine.Result, _ error) {
	switch exceeded := p.workload.TimeLimitExceeded(); {
	case len(outcome.Problems) > 0:
		p.warn(ctx, p.object, outcome.Problems[0].Reason, outcome.Problems[0].Message)
	case exceeded != "" && len(p.workload.Stored) > 0:
		p.warn(ctx, p.object, string(gangapi.ReasonTimeLimitExceeded), exceeded)
	default:
		p.Forget(client.ObjectKeyFromObject(p.object))
	}
	if !p.env.OnDemand || p.env.DryRun || p.job.Suspended {
		return result, nil
	}
	for _, gang := range p.workload.Gangs {
		if stored := p.workload.Stored[gang.Name]; stored != nil && !gang.Held && slices.ContainsFunc(gang.PodSets, awaitsFirstPods) {
			if left := creationWait - p.env.Clock.Since(stored.CreationTimestamp.Time); left > 0 {
				result.InFlight = true
				result.RequeueWithin(left)
			}
		}
	}
	return result, nil
}

func awaitsFirstPods(set workload.PodSet) bool {
	return set.Selection != nil && len(set.Missing) > int(set.Selection.DeferredReplicas)
}
