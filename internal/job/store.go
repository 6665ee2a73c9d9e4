package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// maxLastApplied leaves room under the API server's limit on all annotations together.
const maxLastApplied = 128 << 10

// Live returns the stored object that the input names, or nil.
func (in Input) Live(ctx context.Context, reader client.Reader) (*unstructured.Unstructured, error) {
	if in.Object.GetName() == "" {
		return nil, nil //nolint:nilnil // the server will generate a name
	}
	return kube.Stored(ctx, reader, in.Object)
}

// Offline returns the object that could be created in any cluster.
func (in Input) Offline(ctx context.Context) (*unstructured.Unstructured, error) {
	obj := in.Object.DeepCopy()
	return obj, in.adopt(ctx, nil, obj, nil)
}

func (in Input) adopt(ctx context.Context, c client.Client, obj, live *unstructured.Unstructured) error {
	if adopter, ok := in.Kind.(Adopter); ok {
		return adopter.Adopt(ctx, c, obj, live)
	}
	if in.instead != nil {
		return in.instead.Adopt(ctx, c, obj, live)
	}
	return nil
}

// Store creates the object, or makes the one that exists match. It returns the
// stored object, and "created", "configured" or "unchanged".
func (in Input) Store(ctx context.Context, c client.Client) (stored *unstructured.Unstructured, action string, err error) {
	if adopted(in.Kind) {
		// Only the server knows all the fields.
		c = client.WithFieldValidation(c, metav1.FieldValidationStrict)
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := in.Live(ctx, c)
		if err != nil {
			return err
		}
		if live == nil {
			stored, action = withLastApplied(in.Object), "created"
			if err := in.adopt(ctx, c, stored, nil); err != nil {
				return err
			}
			return c.Create(ctx, stored)
		}
		if in.mustBeNew {
			return fmt.Errorf("%s already exists; choose another name with --name", in.Ref())
		}
		if stored, err = in.keepingPodsOf(live).update(ctx, c, live); err != nil {
			return err
		}
		if action = "configured"; kube.Same(content(stored), content(live)) {
			action = "unchanged"
		}
		return nil
	})
	return stored, action, in.locate(err)
}

func (in Input) update(ctx context.Context, c client.Client, live *unstructured.Unstructured) (stored *unstructured.Unstructured, err error) {
	if kube.Deleting(live) {
		return nil, fmt.Errorf("%s is being deleted; create it again when it is gone", in.title())
	}
	if in.Ended(live) && equality.Semantic.DeepEqual(LastApplied(live).Object["spec"], in.Object.Object["spec"]) {
		// Others may have edited the spec while the job ran.
		return live, nil
	}
	if in.IsJob() && !adopted(in.Kind) {
		stored = updated(live, withLastApplied(in.Object), in.Kind.Info().SuspendField)
	} else if stored, err = merged(live, withLastApplied(in.Object), in.Kind.New()); err != nil {
		return nil, fmt.Errorf("merge %s with the stored one: %w", in.title(), err)
	}
	if err := in.adopt(ctx, c, stored, live); err != nil {
		return nil, err
	}
	if trial := stored.DeepCopy(); in.Ended(live) && c.Update(ctx, trial, client.DryRunAll) == nil && trial.GetGeneration() != live.GetGeneration() {
		// A wait would otherwise report the old run's result as the new spec's.
		return nil, fmt.Errorf("%s has ended, so a new spec would not run; %s (kubectl grove job rerun picks one)", in.title(), in.deleteFirst())
	}
	return stored, c.Update(ctx, stored)
}

func (in Input) deleteFirst() string {
	command := "kubectl delete " + kube.Ref(in.Object)
	if in.IsJob() {
		command = "kubectl grove job delete " + in.Object.GetName()
	}
	return fmt.Sprintf("first run %s -n %s, or choose another name", command, in.Object.GetNamespace())
}

// content is what of an object a manifest can change.
func content(obj *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(obj.Object)
	fields["metadata"], fields["status"] = []map[string]string{obj.GetLabels(), ownAnnotations(obj)}, nil
	return fields
}

// Ended reports whether a stored job has succeeded or failed.
func (in Input) Ended(stored *unstructured.Unstructured) bool {
	exceeded, _, _ := unstructured.NestedString(stored.Object, "status", "runTime", "exceeded")
	if cmp.Or(exceeded, gangapi.RunRecordOf(stored, stored.GetUID()).Exceeded) != "" {
		return true
	}
	if adopter, ok := in.Kind.(Adopter); ok {
		return adopter.Ended(stored)
	}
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
	if record, err := withoutSecrets(obj).MarshalJSON(); err == nil && len(record) <= maxLastApplied {
		obj.SetAnnotations(kube.Merge(obj.GetAnnotations(), map[string]string{corev1.LastAppliedConfigAnnotation: string(record)}))
	}
	return obj
}

// LastApplied is the manifest from which an object was last stored. It is empty if there is no record.
func LastApplied(live *unstructured.Unstructured) *unstructured.Unstructured {
	last := &unstructured.Unstructured{Object: map[string]any{}}
	_ = json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &last.Object)
	return last
}

// updated replaces the spec whole. It keeps the labels and annotations that
// others added, and a size or suspension that the manifest leaves to others.
func updated(live, wanted *unstructured.Unstructured, suspendField []string) *unstructured.Unstructured {
	last := LastApplied(live)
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
		message := cause.Message
		if (adopted(in.Kind) || in.IsCompanion()) && strings.HasSuffix(message, apivalidation.FieldImmutableErrorMsg) {
			// The server quotes the whole value, which may be a pod template.
			message = fmt.Sprintf("%s exists, and this field cannot change; %s", in.title(), in.deleteFirst())
		}
		errs = append(errs, errors.New(in.Source.At(field.NewPath(path), message)))
	}
	return errors.Join(errs...)
}
