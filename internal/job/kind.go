// Package job is how the job commands reach every kind of job without knowing any.
package job

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
)

// Kind is one kind of job.
type Kind interface {
	GroupVersionKind() schema.GroupVersionKind
	// Names are what users may call the kind in KIND/NAME, in lower case.
	Names() []string
	// Upgrade converts a document of one of the kind's older forms, and returns any other as it is.
	Upgrade(doc manifest.Document) (manifest.Document, error)
	// Lint checks a document of this kind without a cluster. Stored is the job that it would replace, or nil.
	Lint(doc manifest.Document, stored *unstructured.Unstructured) (warnings []string, err error)
	// View returns the jobs that match, which may be none.
	View(ctx context.Context, reader client.Reader, q Query, now time.Time) ([]*view.Job, error)

	// Scale, Suspend and Restart return the writes that would do it, to a job from View.
	Scale(ctx context.Context, reader client.Reader, j *view.Job, to Scaling, now time.Time) (edits []Edit, warnings []string, err error)
	Suspend(j *view.Job, suspend bool) (Edit, error)
	Restart(j *view.Job, role string, now time.Time) (Edit, error)
}

// Outliner is a Kind whose users want to know, before a job starts, how its processes will see each other.
type Outliner interface {
	// Outline says so in one line, of a valid job.
	Outline(obj *unstructured.Unstructured) string
}

// Query picks jobs. An empty field picks all.
type Query struct {
	Namespace, Name string
	Selector        labels.Selector
	// Brief lets a kind leave out the objects that it would read only to put them in the tree.
	Brief bool
}

// ListOptions selects the jobs themselves.
func (q Query) ListOptions() []client.ListOption {
	opts := []client.ListOption{client.InNamespace(q.Namespace)}
	if q.Name != "" {
		opts = append(opts, client.MatchingFields{"metadata.name": q.Name})
	}
	if q.Selector != nil {
		opts = append(opts, client.MatchingLabelsSelector{Selector: q.Selector})
	}
	return opts
}

// Gangs explains why jobs' pods are gated.
type Gangs interface {
	// Recorded adds what the gangs' statuses say.
	Recorded(ctx context.Context, reader client.Reader, namespace string, jobs []*view.Job) error
	// Current adds what a reconciler would decide now. It needs to read the whole cluster.
	Current(ctx context.Context, reader client.Reader, job *view.Job, now time.Time) error
}

// Sketch is a job as the flags of job create describe it.
type Sketch struct {
	Name          string
	Replicas      int32
	PriorityClass string
	Command       []string
	Env           []corev1.EnvVar
	Roles         []RoleSketch
	// Pack is the level of Topology within which each replica must stay, or empty.
	Pack, Topology string
	// Training is nil for a service. With it, Roles holds one role, which describes a worker.
	Training *TrainingSketch
}

// TrainingSketch is the part of a Sketch that only a training job has.
type TrainingSketch struct {
	Framework        string
	Workers, Servers int32
	// Processes is 0 to leave their number to the framework.
	Processes    int32
	BackoffLimit int32
	GangRestart  bool
}

// RoleSketch is one role of a Sketch.
type RoleSketch struct {
	Name, Image string
	// Minimum is 0 if all pods must start together.
	Pods, Minimum int32
	Resources     corev1.ResourceRequirements
	// After names the roles that must be ready first.
	After []string
}
