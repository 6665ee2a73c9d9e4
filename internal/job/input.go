package job

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
)

// ErrNoJob means that none of the documents is a job.
var ErrNoJob = errors.New("the input holds no job")

// Input is one job that the user wants stored.
type Input struct {
	Object *unstructured.Unstructured
	Kind   Kind
	// Source is nil for a job that was made from flags.
	Source *manifest.Document
}

// Pick finds the jobs among documents, and says which others it passes over.
// The scheme tells a kind that is no job from a misspelt one.
func (c Catalog) Pick(docs []manifest.Document, scheme *runtime.Scheme) (inputs []Input, skipped []string, err error) {
	var errs []error
	for _, doc := range docs {
		switch kind, err := c.kindOf(&doc, scheme); {
		case err != nil:
			errs = append(errs, err)
		case kind == nil:
			skipped = append(skipped, fmt.Sprintf("%s: skipping %s, which is not a job; create it with kubectl apply", doc, kube.Ref(doc.Object)))
		default:
			inputs = append(inputs, Input{Object: asWritten(doc.Object), Kind: kind, Source: &doc})
		}
	}
	if len(inputs)+len(errs) == 0 {
		var expected []string
		for _, kind := range c.Kinds {
			gvk := kind.Info()
			expected = append(expected, fmt.Sprintf("apiVersion %s and kind %s", gvk.GroupVersion(), gvk.Kind))
		}
		errs = append(errs, fmt.Errorf("%w; expected a document with %s", ErrNoJob, strings.Join(expected, ", or ")))
	}
	inputs, err = Distinct(inputs)
	return inputs, skipped, errors.Join(append(errs, err)...)
}

// Distinct leaves out, with an error, each input that names the same job as an
// earlier one. Filling in a namespace can bring two together, so check again afterwards.
func Distinct(inputs []Input) (distinct []Input, err error) {
	var errs []error
	first := map[string]Input{}
	for _, in := range inputs {
		id := in.Object.GetNamespace() + "/" + kube.Ref(in.Object)
		if earlier, repeated := first[id]; repeated && in.Object.GetName() != "" {
			errs = append(errs, fmt.Errorf("%s: metadata.name: job %s is already defined at %s; rename or remove one", in.Source, in.Object.GetName(), earlier.Source))
			continue
		}
		first[id], distinct = in, append(distinct, in)
	}
	return distinct, errors.Join(errs...)
}

// kindOf returns nil for a document that is plainly something else. It upgrades one of an older form in place.
func (c Catalog) kindOf(doc *manifest.Document, scheme *runtime.Scheme) (_ Kind, err error) {
	for _, kind := range c.Kinds {
		if upgrader, ok := kind.(Upgrader); ok {
			if *doc, err = upgrader.Upgrade(*doc); err != nil {
				return nil, err
			}
		}
	}
	given := doc.Object.GroupVersionKind()
	var versions, similar []string
	for _, kind := range c.Kinds {
		switch info := kind.Info(); {
		case info.GroupVersionKind == given:
			return kind, nil
		case info.Kind == given.Kind:
			versions = append(versions, info.GroupVersion().String())
		case strings.EqualFold(info.Kind, given.Kind), info.Group == given.Group && !scheme.Recognizes(given):
			similar = append(similar, info.Kind)
		}
	}
	if len(versions) > 0 {
		return nil, doc.Locate(field.NotSupported(field.NewPath("apiVersion"), doc.Object.GetAPIVersion(), versions))
	}
	// Other operators have kinds in the same groups, such as MPIJob, so only a near miss is an error.
	if meant := manifest.Closest(given.Kind, similar); meant != "" {
		return nil, doc.Locate(field.NotSupported(field.NewPath("kind"), given.Kind, []string{meant}))
	}
	return nil, nil //nolint:nilnil // not a job, and not an error
}

// asWritten drops what a server added to a manifest that was saved with kubectl get.
func asWritten(saved *unstructured.Unstructured) *unstructured.Unstructured {
	obj := saved.DeepCopy()
	delete(obj.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink", "finalizers"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", name)
	}
	return obj
}
