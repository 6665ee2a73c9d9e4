package admission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// StockSchedulers are the names under which kube-scheduler is known to run. GKE and Gardener set theirs on pods that name none.
func StockSchedulers() []string {
	return []string{corev1.DefaultSchedulerName, "gke.io/optimize-utilization-scheduler", "bin-packing-scheduler"}
}

// foreignScheduler returns a scheduler that one of the pods names, and that is no profile of kube-scheduler, or "".
func (g *gang) foreignScheduler(pods []*pod) string {
	for _, p := range pods {
		if name := p.Object.Spec.SchedulerName; name != "" && !slices.Contains(g.profiles, name) {
			return name
		}
	}
	return ""
}

// leftTo says that a scheduler which knows nothing of the gang places its pods.
func (g *gang) leftTo(scheduler string) *Wait {
	wait := &Wait{Reason: api.ReasonOtherScheduler, Message: "the pods name the scheduler " + scheduler + ", which places them one by one, with no gang guarantee"}
	if wanted := g.object.Labels[api.LabelSchedulerName]; wanted != "" && wanted != scheduler {
		wait.Message += renamed + wanted
	}
	return wait
}

const renamed = "; a webhook or an admission policy has set that name in place of "

// SchedulerWasChanged reports whether a condition tells of pods that lost the guarantee although their job did not ask for that.
func SchedulerWasChanged(c *metav1.Condition) bool {
	return c != nil && c.Reason == string(api.ReasonOtherScheduler) && strings.Contains(c.Message, renamed)
}

// unguarded says that members were left to such a scheduler, or returns nil. A back end has a guarantee of its own.
func (g *gang) unguarded() *Wait {
	if name := g.foreignScheduler(g.pick(ungated)); name != "" && g.object.Labels[api.LabelBackend] == "" {
		return g.leftTo(name)
	}
	return nil
}
