package cli

import (
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// Outline says how many processes a job has and what they are told, and warns of an edit that its running pods do not get.
func (Kind) Outline(obj client.Object) (line, warning string) {
	stored := jobOf(obj)
	for _, role := range stored.State().ReplicaStatuses {
		if hash := stored.State().SpecHash; role.PlacedIndexes != "" && hash != "" && hash != plan.SpecHash(stored) && !stored.Policy().Suspend {
			warning = fmt.Sprintf("job %s is running, so the edit waits for kubectl grove job restart %[1]s; "+
				"if its size has changed, or a pod is lost before that, all pods are replaced with the new spec", stored.GetName())
		}
	}
	return processes(stored), warning
}

func processes(decoded api.Job) string {
	roles := api.RolesOf(decoded)
	torch, ok := decoded.(*api.PyTorchJob)
	if !ok {
		var tasks []string
		for _, role := range roles {
			tasks = append(tasks, fmt.Sprintf("%d %s", role.Size, role.Name))
		}
		if roles.Size() == 1 {
			return "1 pod, which gets no TF_CONFIG"
		}
		return view.Plural(int(roles.Size()), "pod") + ", in TF_CONFIG as " + strings.Join(tasks, ", ")
	}

	setting, perNode := torch.Processes()
	each := "PET_NPROC_PER_NODE=" + setting
	switch {
	case torch.Spec.ElasticPolicy != nil:
		least, most := torch.ElasticBounds()
		return fmt.Sprintf("%d to %d nodes, each with %s; torchrun gives out the ranks", least, most, each)
	case roles.Find(api.Master) == nil:
		return fmt.Sprintf("%s, each with %s", view.Plural(int(roles.Size()), "node"), each)
	}
	return fmt.Sprintf("%s of ranks 0 to %d, each with %s; a script without torchrun sees WORLD_SIZE=%d",
		view.Plural(int(roles.Size()), "node"), roles.Size()-1, each, roles.Size()*int64(perNode))
}
