package plan

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// countIncidents adds the incidents to the totals, and says why the job has failed, if it has.
func (p *Plan) countIncidents() (failure string) {
	status, limit := &p.Status, p.Job.Policy().BackoffLimit
	reached := func() bool { return limit != nil && status.Failures > 0 && status.Failures >= *limit }
	for n, i := range p.incidents {
		switch {
		case i.kind == completion, i.exemption == cascade, i.exemption == incidental:
			continue
		case i.exemption == premature:
			if i.kind == retried {
				status.Disruptions, status.LastDisruption = status.Disruptions+1, kube.Shorten(p.describe(i))
			}
			continue
		case i.kind == disrupted:
			status.Disruptions, status.LastDisruption = status.Disruptions+1, kube.Shorten(p.describe(i))
		default:
			status.LastFailure = FailureOf(i.pod, p.main())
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
			// The other failures are the effects of this one.
			for effect := n + 1; effect < len(p.incidents); effect++ {
				p.incidents[effect].retry()
			}
			break
		}
	}
	if reached() {
		return fmt.Sprintf("the job has reached its backoffLimit of %d: %s", *limit, Describe(status.LastFailure))
	}
	return ""
}
