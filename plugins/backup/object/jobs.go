package object

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	cliquesapi "github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	aimasterapi "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

const autoscalers = "horizontalpodautoscalers.autoscaling"

// Registry holds the kinds of job that a backup treats as such.
func Registry() workload.Kinds {
	return workload.Kinds{cliquesapi.JobKind(), trainingapi.TensorFlow().JobKind(), trainingapi.PyTorch().JobKind(), aimasterapi.JobKind()}
}

// jobKind is the zero Kind for what is no job.
func jobKind(id string) workload.Kind {
	for _, kind := range Registry() {
		if kind.GroupResource().String() == id {
			return kind
		}
	}
	return workload.Kind{}
}

// IsJob reports whether objects of the kind are Grove's jobs.
func IsJob(id string) bool { return !jobKind(id).Empty() }

// IsTraining reports whether the kind is a job whose status is its memory: what has finished, and how often it failed.
func IsTraining(id string) bool { return jobKind(id).CompletionField != nil }

// JobKinds lists the IDs of Grove's jobs.
func JobKinds() (ids []string) {
	for _, kind := range Registry() {
		ids = append(ids, kind.GroupResource().String())
	}
	return ids
}

// PartsOf lists the kinds of those children of a job that hold what its spec does not, owners first: the sizes
// that it was scaled to, and an autoscaler's tuning. They go wherever their job goes.
func PartsOf(job string) (ids []string) {
	for _, part := range jobKind(job).Parts {
		ids = append(ids, part.String())
	}
	return ids
}

// IsPart reports whether the kind is among the parts of any job.
func IsPart(id string) bool {
	return slices.ContainsFunc(Registry(), func(kind workload.Kind) bool { return slices.Contains(kind.Parts, schema.ParseGroupResource(id)) })
}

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
	switch suspended, _, _ := unstructured.NestedBool(job.Object, jobKind(job.Type.ID()).SuspendField...); {
	case kube.Paused(job), suspended:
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
	// The plural of every kind here is regular.
	parent, id := strings.ToLower(owner.Kind)+"s."+GroupOf(owner.APIVersion), item.Type.ID()
	switch {
	case parent == "podgangs."+gangapi.Group, parent == Topologies:
		return true
	case !IsJob(parent) && (!IsPart(parent) || parent == autoscalers):
		return false
	case id == autoscalers:
		// Only a service's keeps its tuning.
		return IsTraining(parent) || item.spec()["behavior"] == nil
	case IsPart(id):
		return false
	}
	return kube.JobOf(item) != "" || slices.Contains([]string{"Service", "PodGang", "PodGroup"}, item.Type.Kind)
}
