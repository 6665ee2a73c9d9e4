package adapter

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Job is what a job asks for at one moment.
type Job struct {
	// Gangs are those that it would have if it were not suspended. One that has ended has none.
	Gangs []Gang
	// PodLabels select all its pods, and maybe others.
	PodLabels map[string]string
	// Finite says that it works towards an end, and so is of no use below its minimum.
	Finite    bool
	Suspended bool
	// Unstarted says that it has never run. It is needed of a kind whose controller rewrites the spec, and so raises the generation.
	Unstarted bool
	Hold      Hold
	// Unsuspendable says why this job of a kind that has a SuspendField must not be suspended, or is empty.
	Unsuspendable string
	// Fragile says that a pod which is deleted while the job is not suspended counts against it. It goes with HoldAlways.
	Fragile bool
	// NeverRecreated says that nothing would replace a pod that is deleted.
	NeverRecreated bool
	// Stale pods are gated, and were made for nodes that their gang no longer has. They are deleted, to be made anew.
	Stale []*corev1.Pod
	// Singles is how many pods it should have, if each of them is a gang by itself.
	Singles int32
	// End is nil until it has succeeded or failed.
	End *End
	// Failures counts against Limit, which may be nil.
	Failures int32
	Limit    *int32
}

// Hold says when a job is kept suspended while it waits, rather than left with gated pods.
type Hold int

const (
	// HoldNever is for a job that cannot be suspended, or whose suspension is somebody else's to decide.
	HoldNever Hold = iota
	// HoldUnderQuota is the rule, since even a gated pod uses ResourceQuota.
	HoldUnderQuota
	// HoldAlways is for a job that has a deadline, or that would fail if its pods were deleted.
	HoldAlways
)

// HoldFor is the Hold of a job that may be suspended, and may have a deadline.
func HoldFor(activeDeadlineSeconds *int64) Hold {
	if activeDeadlineSeconds != nil {
		return HoldAlways
	}
	return HoldUnderQuota
}

// End is how a job has ended.
type End struct {
	Failed  bool
	Message string
}

// Gang is pod sets whose minimums get their nodes together or not at all.
type Gang struct {
	// Part tells the gangs of one job apart. It is empty for the only one.
	Part string
	// Scaled says that it is of no use until the job's first gang has its nodes.
	Scaled  bool
	PodSets []PodSet
	// Leader is for a kind that has Adapter.Leaders. It is nil unless the pod is alive or podspec.Held.
	Leader *corev1.Pod
	// Pack and Groups are what the kind itself asks for. Annotations add to them.
	Pack   workload.Pack
	Groups []workload.Group
}

// PodSet is pods that are made from one template.
type PodSet struct {
	Name string
	// Role is the user's name for the template, which several pod sets may share. It defaults to Name.
	Role     string
	Template *corev1.PodTemplateSpec
	// Selector finds the members, of which there should be Replicas. Without one they are Pods, and no others.
	// A pod that several selectors match belongs to the first.
	Selector map[string]string
	Pods     []*corev1.Pod
	// Replicas and Minimum count the members that have succeeded too, as long as their pods exist.
	Replicas, Minimum int32
	// Deferred is how many of the minimum are created only after other members of the gang have started.
	Deferred int32
	Rank     *gangapi.Rank
	Pack     workload.Pack
}

// Alive reports whether a pod runs, or may yet.
func Alive(pod *corev1.Pod) bool { return !kube.Deleting(pod) && !kube.PodFinished(pod) }

// Succeeded counts the members that have.
func Succeeded(pods []*corev1.Pod) (count int32) {
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded && !kube.Deleting(pod) {
			count++
		}
	}
	return count
}

// Failed counts the pods that match and have failed.
func Failed(pods []*corev1.Pod, selector map[string]string) (count int32) {
	selection := gangapi.PodSelection{MatchLabels: selector}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodFailed && !kube.Deleting(pod) && selection.Matches(pod) {
			count++
		}
	}
	return count
}

// Unreadable is the error of a job whose spec does not decode.
func Unreadable(why string) error {
	return field.Invalid(field.NewPath("spec"), field.OmitValueType{}, "cannot be read: "+why)
}
