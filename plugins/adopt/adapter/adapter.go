// Package adapter is what Grove knows of a kind of job whose pods another controller makes.
package adapter

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
)

// Adapter describes one kind. Its functions are pure, and are given objects of the type of Object.
type Adapter struct {
	workload.Kind
	// Object and List are empty. They need only the fields that are read, since a job is never written whole.
	Object client.Object
	List   client.ObjectList
	// TemplatePaths lead to the pod templates, as in "spec.groups[].template". Any step may be absent.
	TemplatePaths []string
	// DeadlinePaths lead to the deadlines that would run while pods are gated. The admission policy creates such a job held.
	DeadlinePaths []string
	// Manager names the kind's own controller in managedBy, beside the SuspendField. The policy holds no job of another.
	Manager string
	// OwnerSuspends says that nor does it hold a job that another object controls.
	OwnerSuspends bool
	// Templates returns the templates to which TemplatePaths lead.
	Templates func(job client.Object) []*corev1.PodTemplateSpec
	// ID returns what IDOf does for the job's pods. IDOf returns "" for a pod of another kind.
	ID   func(job client.Object) string
	IDOf func(pod *corev1.Pod) string
	// PodAnnotations are those that Describe reads. The cache drops all others.
	PodAnnotations []string
	// Served is nil unless Grove may serve the kind itself.
	Served *Served
	// Helpers select the pods that are made from a job's template and are none of its members. Their gates are lifted at once.
	Helpers map[string]string
	// Describe also takes a manifest, which has no defaults, UID, status or pods. Its error is for the job's author.
	Describe func(job client.Object, pods []*corev1.Pod) (Job, error)
	// WithJobs, if set, returns a copy of a job from which Describe can tell what its Jobs have finished, whose pods may be gone.
	WithJobs func(job client.Object, children []*batchv1.Job) client.Object
	// Leaders says that a StatefulSet of the job's name creates one pod of each gang, which owns the gang's other pods.
	// The kind needs no SuspendField then: each gang is held by itself, through its Gang.Leader. ID must be the name.
	Leaders bool
	// Portable, if set, drops from a saved manifest what the API server generated for that one job.
	Portable func(saved *unstructured.Unstructured)
}

// Served is about a kind that is adopted only where its own operator has the place of a plugin of Grove's.
type Served struct {
	// Plugin is the title of that plugin.
	Plugin string
	// Theirs reports whether the operator makes a job's pods. The commands may not know which plugins are on.
	Theirs func(job client.Object) bool
}

// Name is the kind's in marks and in the names of PodGangs.
func (a Adapter) Name() string { return a.Names[0] }

// New returns an empty job.
func (a Adapter) New() client.Object { return kube.Copy(a.Object) }

// NewList returns an empty list of jobs.
func (a Adapter) NewList() client.ObjectList {
	return a.List.DeepCopyObject().(client.ObjectList) //nolint:forcetypeassert // a copy has its original's type
}

// Typed adapts a function of one kind's jobs to a field of Adapter.
func Typed[J client.Object, R any](f func(J) R) func(client.Object) R {
	return func(job client.Object) R { return f(job.(J)) } //nolint:forcetypeassert // an adapter is given its own kind
}

// Describer is Typed for Adapter.Describe.
func Describer[J client.Object](f func(J, []*corev1.Pod) (Job, error)) func(client.Object, []*corev1.Pod) (Job, error) {
	return func(job client.Object, pods []*corev1.Pod) (Job, error) { return f(job.(J), pods) } //nolint:forcetypeassert // an adapter is given its own kind
}

// Label is the Adapter.IDOf of a kind whose pods name their job in a label.
func Label(key string) func(*corev1.Pod) string {
	return func(pod *corev1.Pod) string { return pod.Labels[key] }
}

// Adapters is a registry.
type Adapters []Adapter

// Kinds returns the fixed facts of each.
func (as Adapters) Kinds() (kinds workload.Kinds) {
	for _, a := range as {
		kinds = append(kinds, a.Kind)
	}
	return kinds
}

// AddToScheme registers the kinds that are not Kubernetes' own or another plugin's.
func (as Adapters) AddToScheme(scheme *runtime.Scheme) error {
	for _, a := range as {
		if !scheme.Recognizes(a.GroupVersionKind) {
			scheme.AddKnownTypeWithName(a.GroupVersionKind, a.Object)
			scheme.AddKnownTypeWithName(a.GroupVersion().WithKind(a.Kind.Kind+"List"), a.List)
			metav1.AddToGroupVersion(scheme, a.GroupVersion())
		}
	}
	return nil
}
