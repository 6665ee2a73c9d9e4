package job

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// maxLastApplied leaves room under the API server's limit on all annotations together.
const maxLastApplied = 128 << 10

// Live returns the stored job that the input names, or nil.
func (in Input) Live(ctx context.Context, reader client.Reader) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(in.Object.GroupVersionKind())
	if err := reader.Get(ctx, client.ObjectKeyFromObject(in.Object), live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

// Store creates the job, or makes the one that exists match. It returns the
// stored object, and "created", "configured" or "unchanged".
func (in Input) Store(ctx context.Context, c client.Client) (stored *unstructured.Unstructured, action string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := in.Live(ctx, c)
		if err != nil {
			return err
		}
		if live == nil {
			stored, action = withLastApplied(in.Object), "created"
			return c.Create(ctx, stored)
		}
		if kube.Deleting(live) {
			return fmt.Errorf("job %s is being deleted; create it again when it is gone", live.GetName())
		}
		if in.Ended(live) && equality.Semantic.DeepEqual(lastApplied(live).Object["spec"], in.Object.Object["spec"]) {
			// Others may have edited the spec while the job ran.
			stored, action = live, "unchanged"
			return nil
		}
		stored, action = updated(live, withLastApplied(in.Object), in.Kind.Info().SuspendField), "configured"
		if trial := stored.DeepCopy(); in.Ended(live) && c.Update(ctx, trial, client.DryRunAll) == nil && trial.GetGeneration() != live.GetGeneration() {
			// A wait would otherwise report the old run's result as the new spec's.
			return fmt.Errorf("job %s has ended, so a new spec would not run; first run kubectl grove job delete %[1]s -n %s, or choose another name", live.GetName(), live.GetNamespace())
		}
		err = c.Update(ctx, stored)
		if stored.GetGeneration() == live.GetGeneration() && maps.Equal(stored.GetLabels(), live.GetLabels()) && maps.Equal(ownAnnotations(stored), ownAnnotations(live)) {
			action = "unchanged"
		}
		return err
	})
	return stored, action, in.locate(err)
}

// Ended reports whether a stored job has succeeded or failed.
func (in Input) Ended(stored *unstructured.Unstructured) bool {
	// For a kind without the field this finds the whole object, which is no string.
	_, ended, _ := unstructured.NestedString(stored.Object, in.Kind.Info().CompletionField...)
	return ended
}

func ownAnnotations(obj *unstructured.Unstructured) map[string]string {
	return kube.Without(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
}

// withLastApplied keeps kubectl apply's record, so that the two commands can take turns on one job.
func withLastApplied(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	obj := manifest.DeepCopy()
	obj.SetAnnotations(ownAnnotations(obj))
	if record, err := obj.MarshalJSON(); err == nil && len(record) <= maxLastApplied {
		obj.SetAnnotations(kube.Merge(obj.GetAnnotations(), map[string]string{corev1.LastAppliedConfigAnnotation: string(record)}))
	}
	return obj
}

// lastApplied is empty if there is no record.
func lastApplied(live *unstructured.Unstructured) *unstructured.Unstructured {
	last := &unstructured.Unstructured{}
	_ = json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &last.Object)
	return last
}

// updated replaces the spec whole. It keeps the labels and annotations that
// others added, and a size or suspension that the manifest leaves to others.
func updated(live, wanted *unstructured.Unstructured, suspendField []string) *unstructured.Unstructured {
	last := lastApplied(live)
	follow := func(now, before, after map[string]string) map[string]string {
		maps.DeleteFunc(now, func(key, _ string) bool { _, was := before[key]; return was })
		return kube.Merge(now, after)
	}
	obj := live.DeepCopy()
	obj.SetLabels(follow(live.GetLabels(), last.GetLabels(), wanted.GetLabels()))
	obj.SetAnnotations(follow(ownAnnotations(live), last.GetAnnotations(), wanted.GetAnnotations()))
	obj.Object["spec"] = wanted.Object["spec"]
	for _, path := range [][]string{{"spec", "replicas"}, suspendField} {
		_, given, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
		// Taking suspend out of a manifest resumes the job, while taking replicas out hands them to an autoscaler.
		_, withdrawn, _ := unstructured.NestedBool(last.Object, path...)
		if value, ok, _ := unstructured.NestedFieldNoCopy(live.Object, path...); ok && !given && !withdrawn {
			_ = unstructured.SetNestedField(obj.Object, value, path...) // Lint has seen that spec is a mapping
		}
	}
	return obj
}

// locate points the server's complaints at the user's file.
func (in Input) locate(err error) error {
	var status *apierrors.StatusError
	switch {
	case !errors.As(err, &status):
		return err
	case apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces":
		return fmt.Errorf("namespace %s does not exist; run kubectl create namespace %[1]s", in.Object.GetNamespace())
	case !apierrors.IsInvalid(err) || in.Source == nil || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0:
		return err
	}
	var errs []error
	for _, cause := range status.ErrStatus.Details.Causes {
		path := cause.Field
		if path == "" || path == "<nil>" {
			path = "spec"
		}
		errs = append(errs, errors.New(in.Source.At(field.NewPath(path), cause.Message)))
	}
	return errors.Join(errs...)
}
