package cli

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

func TestASetWithoutMemoryIsWaiting(t *testing.T) {
	set := &api.PodCliqueSet{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "s", Generation: 1}}
	set.Spec.Replicas, set.Spec.Template.Cliques = 1, []api.CliqueTemplate{{Name: "a", Spec: api.PodCliqueSpec{
		RoleName: "a", Replicas: 1, PodSpec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "i"}}},
	}}}
	now := time.Unix(1_000_000, 0)
	set.Status = plan.InvalidStatus(set, workload.ReasonWaitingForMemory, kube.ErrNoMemory, now)

	j := viewOf(set, plan.Observe(set, plan.Labelled{}), now)
	if j.State != view.Waiting || j.Severity() != view.Delayed || len(j.Findings) != 1 || j.Findings[0].Detail != kube.ErrNoMemory.Error() {
		t.Errorf("it is %s, with the findings %+v", j.State, j.Findings)
	}
}
