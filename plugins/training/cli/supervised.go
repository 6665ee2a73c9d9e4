package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
	aimasterapi "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Supervised is the job.Kind of AIMaster's TFJob. Its verbs act on the native job, which edits of its own would not reach.
type Supervised struct{ Native Kind }

// GroupVersionKind identifies the kind.
func (Supervised) GroupVersionKind() schema.GroupVersionKind {
	return aimasterapi.GroupVersion().WithKind(aimasterapi.Kind)
}

// Names are one that is not Kubeflow's too, and those that kubectl knows.
func (Supervised) Names() []string { return []string{"aimaster", "tfjob", "tfjobs"} }

// Upgrade has nothing to do: there is one version.
func (Supervised) Upgrade(doc manifest.Document) (manifest.Document, error) { return doc, nil }

// Lint decodes a job strictly and applies every rule that needs no cluster.
func (Supervised) Lint(doc manifest.Document, stored *unstructured.Unstructured) (warnings []string, err error) {
	var wanted aimasterapi.TFJob
	if err := doc.Decode(&wanted); err != nil {
		return nil, err
	}
	remarks := wanted.Warnings()
	if stored != nil {
		if _, started, _ := unstructured.NestedString(stored.Object, "status", "startTime"); started {
			remarks = append(remarks, api.Warning{Path: field.NewPath("spec"), Text: "training has begun, and no edit reaches it; use job scale or job suspend, or delete the job and create it anew"})
		}
	}
	return located(doc, remarks, wanted.Validate())
}

func nativeOf(obj *unstructured.Unstructured) (*api.TFJob, error) {
	var wrapper aimasterapi.TFJob
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &wrapper)
	return wrapper.Training(), err
}

// Vet checks the native job.
func (Supervised) Vet(ctx context.Context, reader client.Reader, in job.Input) (warnings []string, err error) {
	native, err := nativeOf(in.Object)
	if err != nil {
		return nil, err
	}
	return vet(ctx, reader, native, in)
}

// Preview is that of the native jobs, before any supervisor has edited them.
func (s Supervised) Preview(ctx context.Context, trial client.Client, jobs []*unstructured.Unstructured, image string, now time.Time) (view.Preview, error) {
	var natives []api.Job
	for _, obj := range jobs {
		native, err := nativeOf(obj)
		if err != nil {
			return view.Preview{}, err
		}
		natives = append(natives, native)
	}
	return s.Native.preview(ctx, trial, natives, image, now)
}

// View shows each job as its native one, with the supervisor beside the roles.
func (s Supervised) View(ctx context.Context, reader client.Reader, q job.Query, now time.Time) ([]*view.Job, error) {
	var wrappers aimasterapi.TFJobList
	if err := reader.List(ctx, &wrappers, q.ListOptions()...); err != nil || len(wrappers.Items) == 0 {
		return nil, err
	}
	natives, err := s.Native.View(ctx, reader, job.Query{Namespace: q.Namespace, Name: q.Name}, now)
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	var pods corev1.PodList
	supervisors := client.MatchingLabels(kube.Without(aimasterapi.SupervisorLabels(""), "job-name"))
	if err := reader.List(ctx, &pods, client.InNamespace(q.Namespace), supervisors); err != nil {
		return nil, fmt.Errorf("list the supervisors: %w", err)
	}
	var jobs []*view.Job
	for _, wrapper := range kube.Pointers(wrappers.Items) {
		wrapper.SetGroupVersionKind(s.GroupVersionKind())
		var native *view.Job
		if i := slices.IndexFunc(natives, func(j *view.Job) bool { return metav1.IsControlledBy(j.Object, wrapper) }); i >= 0 &&
			(!kube.Deleting(natives[i].Object) || !wrapper.Status.Finished()) {
			native = natives[i]
		}
		var pod *corev1.Pod
		if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return metav1.IsControlledBy(&pod, wrapper) }); i >= 0 {
			pod = &pods.Items[i]
		}
		taken := slices.ContainsFunc(natives, func(j *view.Job) bool {
			return j.Namespace == wrapper.Namespace && j.Name == wrapper.Name && !metav1.IsControlledBy(j.Object, wrapper)
		})
		jobs = append(jobs, describeSupervised(wrapper, native, pod, taken))
	}
	return jobs, nil
}

func wrapped(j *view.Job) (*view.Job, error) {
	switch {
	case j.State.Over():
		return nil, j.ErrOver()
	case j.Wraps == nil:
		return nil, fmt.Errorf("job %s has not begun to train, so there is nothing to change yet; see kubectl grove job why %[1]s -n %s", j.Name, j.Namespace)
	}
	return j.Wraps, nil
}

// Scale resizes the native job.
func (s Supervised) Scale(ctx context.Context, reader client.Reader, j *view.Job, to job.Scaling, now time.Time) (edits []job.Edit, warnings []string, err error) {
	native, err := wrapped(j)
	if err != nil {
		return nil, nil, err
	}
	return s.Native.Scale(ctx, reader, native, to, now)
}

// Suspend suspends the native job, and leaves the supervisor running. Before there is one, it has that start suspended.
func (s Supervised) Suspend(j *view.Job, suspend bool) (job.Edit, error) {
	if j.Wraps == nil && !j.State.Over() && !j.Foreign {
		return job.Edit{Object: j.Object, Patch: suspension(suspend)}, nil
	}
	native, err := wrapped(j)
	if err != nil {
		return job.Edit{}, err
	}
	return s.Native.Suspend(native, suspend)
}

// Restart restarts the native job.
func (s Supervised) Restart(j *view.Job, role string, now time.Time) (job.Edit, error) {
	if role == supervisorRole {
		return job.Edit{}, errors.New("the supervisor is restarted by deleting its pod; pass --now")
	}
	native, err := wrapped(j)
	if err != nil {
		return job.Edit{}, err
	}
	return s.Native.Restart(native, role, now)
}
