package plan

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

// countIncidents adds the incidents to the totals, and says why the job has failed, if it has.
func (p *Plan) countIncidents() (failure string) {
	status, limit := &p.Status, p.Job.Policy().BackoffLimit
	reached := func() bool { return limit != nil && status.Failures > 0 && status.Failures >= *limit }
	for n, i := range p.incidents {
		if i.kind == completion {
			continue
		}
		if i.kind == disrupted {
			status.Disruptions++
		} else {
			status.LastFailure = FailureOf(i.pod, p.Job.Framework().Container)
			if i.kind != tolerated || ptr.Deref(limit, 1) == 0 {
				status.Failures += i.count
			}
		}
		if i.kind == fatal {
			return Describe(status.LastFailure) + ", and its restartPolicy, " + string(i.slot.Role.RestartPolicy) + ", does not retry that"
		}
		if reached() {
			break
		}
		if api.RestartsWhole(p.Job) {
			ignoreCascadingFailures(p.incidents[n+1:])
			break
		}
	}
	if reached() {
		return fmt.Sprintf("the job has reached its backoffLimit of %d: %s", *limit, Describe(status.LastFailure))
	}
	return ""
}

// ignoreCascadingFailures lets the replicas run again whose failures were only the effect of what restarts the whole gang.
func ignoreCascadingFailures(effects []incident) {
	for n, i := range effects {
		if i.kind == fatal {
			effects[n].kind, i.slot.State = retried, Missing
			if delete(i.slot.Role.failed, i.slot.Index); i.slot.Pod != nil {
				i.slot.State = Leaving
			}
		}
	}
}
