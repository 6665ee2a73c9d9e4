package job

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/view"
)

// Previewer is a Kind that can judge jobs against a cluster before they exist.
type Previewer interface {
	// Vet applies the rules that depend on other objects.
	Vet(ctx context.Context, reader client.Reader, in Input) (warnings []string, err error)
	// Preview says what would become of jobs that joined the queue together. The
	// client stores nothing, and the image is that of the init container.
	Preview(ctx context.Context, trial client.Client, jobs []*unstructured.Unstructured, image string, now time.Time) (view.Preview, error)
}

// Vet checks a new job against the cluster, if its kind can.
func (c Catalog) Vet(ctx context.Context, reader client.Reader, in Input) (warnings []string, err error) {
	for _, kind := range c.Kinds {
		if previewer, ok := kind.(Previewer); ok && kind.GroupVersionKind() == in.Object.GroupVersionKind() {
			return previewer.Vet(ctx, reader, in)
		}
	}
	return nil, nil
}

// Preview returns one preview for each of the new jobs' kinds that can make one.
func (c Catalog) Preview(ctx context.Context, trial client.Client, jobs []*unstructured.Unstructured, image string) ([]view.Preview, error) {
	var previews []view.Preview
	for _, kind := range c.Kinds {
		own := slices.DeleteFunc(slices.Clone(jobs), func(j *unstructured.Unstructured) bool { return j.GroupVersionKind() != kind.GroupVersionKind() })
		if previewer, ok := kind.(Previewer); ok && len(own) > 0 {
			preview, err := previewer.Preview(ctx, trial, own, image, c.Clock.Now())
			if err != nil {
				return nil, err
			}
			previews = append(previews, preview)
		}
	}
	return previews, nil
}
