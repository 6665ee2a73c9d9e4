// Package job is how the job commands reach every kind of job without knowing any.
package job

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Kind is one kind of job. The objects that it is given are of the type that New returns.
type Kind interface {
	Info() workload.Kind
	New() client.Object
	// Validate applies every rule that needs no cluster. Stored is the job that obj would replace, or nil.
	Validate(obj, stored client.Object) ([]Warning, field.ErrorList)
	// ValidateLevels checks the levels that a job is packed by against its topology, which exists.
	ValidateLevels(obj client.Object, topology workload.Topology) ([]Warning, field.ErrorList)
	// Describe returns the gangs of a valid job that has no children yet. The image is the init container's.
	Describe(ctx context.Context, reader client.Reader, obj client.Object, image string, now time.Time) (workload.Workload, error)
	// View returns the jobs that match, which may be none.
	View(ctx context.Context, reader client.Reader, q Query, now time.Time) ([]*view.Job, error)

	// Scale, Suspend and Restart return the writes that would do it, to a job from View.
	Scale(ctx context.Context, reader client.Reader, j *view.Job, to Scaling, now time.Time) (edits []Edit, warnings []string, err error)
	Suspend(j *view.Job, suspend bool) (Edit, error)
	Restart(j *view.Job, role string, now time.Time) (Edit, error)
}

// Upgrader is a Kind that also takes manifests of an older form.
type Upgrader interface {
	// Upgrade converts such a document, and returns any other as it is.
	Upgrade(doc manifest.Document) (manifest.Document, error)
}

// Outliner is a Kind whose users want to know, before a job starts, how its processes will see each other.
type Outliner interface {
	// Outline says so in one line, of a valid job. The warning is for a stored job whose pods have an earlier spec.
	Outline(obj client.Object) (line, warning string)
}

// Gangs is what the job commands ask of admission.
type Gangs interface {
	// Recorded adds what the gangs' statuses say.
	Recorded(ctx context.Context, reader client.Reader, namespace string, jobs []*view.Job) error
	// Current adds what a reconciler would decide now. It needs to read the whole cluster.
	Current(ctx context.Context, reader client.Reader, job *view.Job, now time.Time) error
	// Forecast says what would be decided if the gangs and their pods joined the queue now.
	Forecast(ctx context.Context, reader client.Reader, gangs []*gangapi.PodGang, pods []*corev1.Pod, now time.Time) (view.Forecast, error)
}

// Warning is a field that is valid, and not honoured or likely a mistake.
type Warning = struct {
	Path *field.Path
	Text string
}

// Warnings converts those of a kind's API package.
func Warnings[W ~Warning](own []W) []Warning {
	warnings := make([]Warning, len(own))
	for i, warning := range own {
		warnings[i] = Warning(warning)
	}
	return warnings
}
