package object

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	sets          = "podcliquesets.grove.io"
	scalingGroups = "podcliquescalinggroups.grove.io"
	cliques       = "podcliques.grove.io"
	tfJobs        = "tfjobs.kubeflow.org"
	pyTorchJobs   = "pytorchjobs.kubeflow.org"
	aiMasterJobs  = "tfjobs.training.pai.ai"
	autoscalers   = "horizontalpodautoscalers.autoscaling"
)

// IsJob reports whether objects of the kind are Grove's jobs.
func IsJob(id string) bool { return id == sets || IsTraining(id) }

// IsTraining reports whether the kind is a job whose status is its memory: what has finished, and how often it failed.
func IsTraining(id string) bool { return id == tfJobs || id == pyTorchJobs || id == aiMasterJobs }

// JobKinds lists the IDs of Grove's jobs.
func JobKinds() []string { return []string{sets, tfJobs, pyTorchJobs, aiMasterJobs} }

// Trained reports whether the object is a training job that has succeeded or failed.
func Trained(item Item) bool {
	return IsTraining(item.Type.ID()) && slices.ContainsFunc(each(at(item.Object, "status"), "conditions"), func(condition fields) bool {
		return condition["status"] == "True" && (condition["type"] == "Succeeded" || condition["type"] == "Failed")
	})
}

// PartsOf lists the kinds of those children of a job that hold what its spec does not, owners first: the sizes
// that it was scaled to, and an autoscaler's tuning. They go wherever their job goes.
func PartsOf(job string) []string {
	switch job {
	case sets:
		return []string{scalingGroups, cliques, autoscalers}
	case aiMasterJobs:
		return []string{tfJobs}
	}
	return nil
}

// IsPart reports whether the kind is among the parts of any job.
func IsPart(id string) bool { return slices.Contains(PartsOf(sets), id) || id == tfJobs }

// Memory returns a copy of an object's status, or nil. That of a training job lacks what it knew
// of its pods: it would count their absence as disruptions, and miss the first restarts of new ones.
func Memory(item Item) map[string]any {
	status := at(item.Copy().Object, "status")
	if !IsTraining(item.Type.ID()) {
		return status
	}
	drop(status, "replacing")
	drop(at(status, "aimaster"), "aimasterPodPhase", "serviceReady", "replacing")
	for role := range at(status, "replicaStatuses") {
		drop(at(status, "replicaStatuses", role), "active", "placedIndexes", "restarts")
	}
	return status
}

// remadeByGrove reports whether a reconciler makes the child again from its owner alone.
// A user's own object that merely names a job as its owner is not.
func remadeByGrove(item Item, owner *metav1.OwnerReference) bool {
	id := item.Type.ID()
	switch GroupOf(owner.APIVersion) + "/" + owner.Kind {
	case "scheduler.grove.io/PodGang", "grove.io/ClusterTopologyBinding":
		return true
	case "grove.io/PodCliqueSet", "grove.io/PodCliqueScalingGroup", "grove.io/PodClique":
		if id == scalingGroups || id == cliques || (id == autoscalers && item.spec()["behavior"] != nil) {
			return false
		}
	case "kubeflow.org/TFJob", "kubeflow.org/PyTorchJob", "training.pai.ai/TFJob":
		if id == tfJobs {
			return false
		}
	default:
		return false
	}
	return kube.JobOf(item) != "" || slices.Contains([]string{"Service", "HorizontalPodAutoscaler", "PodGang", "PodGroup"}, item.Type.Kind)
}
