package object

import (
	"cmp"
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

// reconciledByGrove tells a training job from one of the same kind whose status Kubeflow's operator wrote.
func reconciledByGrove(job Item) bool {
	return IsTraining(job.Type.ID()) && (job.status()["observedGeneration"] != nil || job.status()["conditions"] == nil)
}

// forgetPods removes what a training job knew of its pods: it would count their absence
// as disruptions, miss the first restarts of new ones, and seem to run while it queues.
func forgetPods(job Item) {
	status := job.status()
	drop(status, "replacing")
	drop(at(status, "aimaster"), "aimasterPodPhase", "serviceReady", "replacing")
	for role := range at(status, "replicaStatuses") {
		drop(at(status, "replicaStatuses", role), "active", "placedIndexes", "restarts")
	}
	dropIf(status, "conditions", func(element any) bool {
		c, _ := element.(fields)
		return c["status"] == "True" && slices.Contains([]any{"Running", "Restarting", "Waiting"}, c["type"])
	})
}

// jobNotReady is NotReady for Grove's jobs.
func jobNotReady(job Item) string {
	switch {
	case kube.Paused(job), job.spec()["suspend"] == true, at(job.spec(), "runPolicy")["suspend"] == true:
		return ""
	case !IsTraining(job.Type.ID()) && holds(job, "Available"), IsTraining(job.Type.ID()) && holds(job, "Running", "Succeeded"):
		return ""
	}
	return cmp.Or(complaint(job, "Failed", "True"), complaint(job, "Invalid", "True"), complaint(job, "Waiting", "True"),
		complaint(job, "Valid", "False"), complaint(job, "ChildrenCreated", "False"), complaint(job, "Available", "False"), "its pods do not run yet")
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
