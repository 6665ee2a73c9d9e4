package policy

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
)

// Withdraw is the engine.Plugin's. Gates leave the templates first, since a waiting job may have to be suspended
// for that. Then held jobs are resumed and gated pods released. Marks stay: they do nothing without the policies.
func (a Adoption) Withdraw(ctx context.Context, c client.Client) (engine.Withdrawal, error) {
	found, err := a.survey(ctx, c)
	if err != nil {
		return engine.Withdrawal{}, err
	}
	w := withdrawal{client: c, suspending: sets.New[types.UID](), editing: sets.New[string]()}
	if err := w.ungateTemplates(ctx, found.jobs); err != nil {
		return engine.Withdrawal{}, err
	}
	for _, gang := range found.gangs {
		w.Steps = append(w.Steps, engine.Step{Object: gang, Action: engine.Deleted, Do: func(ctx context.Context) error { return kube.Delete(ctx, c, gang) }})
	}
	for _, j := range found.jobs {
		if adapter.Held(j) && j.adapter.SuspendField != nil && !w.editing.Has(j.GetNamespace()) {
			w.patch(j.Unstructured, "resumed", types.MergePatchType, j.adapter.SuspendPatch(j.GetResourceVersion(), false, false))
		}
	}
	for _, pod := range found.held {
		if !w.editing.Has(pod.Namespace) {
			w.patch(pod, "no longer held", types.StrategicMergePatchType, []byte(`{"metadata":{"$deleteFromPrimitiveList/finalizers":["`+podspec.FinalizerHeld+`"]}}`))
		}
	}
	for _, pod := range found.gated {
		if !w.editing.Has(pod.Namespace) {
			w.patch(pod, "released", types.StrategicMergePatchType, []byte(podspec.UngatePatch))
		}
	}
	// A probe that is refused shows nothing either way.
	marks, _ := marksJob(ctx, c, adapter.LabelGang)
	if gates, _ := gatesPod(ctx, c); marks || gates {
		w.Awaited = append(w.Awaited, "the API server still applies the admission policies")
	}
	if len(w.stuck) > 0 {
		w.Refusal = fmt.Errorf("the pod templates of %s have Grove's scheduling gate, and cannot be changed while the job runs, so any replacement pod would stay gated forever; "+
			"let it end, or suspend it with kubectl grove job suspend, and try again", kube.Some(slices.Compact(slices.Sorted(slices.Values(w.stuck)))))
	}
	return w.Withdrawal, nil
}

type withdrawal struct {
	engine.Withdrawal
	client client.Client
	// suspending holds the jobs that are or will be suspended, and editing the namespaces where templates are still to change.
	suspending sets.Set[types.UID]
	editing    sets.Set[string]
	stuck      []string
}

func (w *withdrawal) patch(obj client.Object, action string, kind types.PatchType, patch []byte) {
	w.Steps = append(w.Steps, engine.Step{Object: obj, Action: action, Do: func(ctx context.Context) error {
		return w.client.Patch(ctx, kube.Copy(obj), client.RawPatch(kind, patch))
	}})
}

func (w *withdrawal) ungateTemplates(ctx context.Context, jobs []*job) error {
	for _, j := range jobs {
		if j.suspended || j.gated() && j.suspendable() {
			w.suspending.Insert(j.GetUID())
		}
	}
	for _, j := range kube.Filter(jobs, (*job).gated) {
		if !j.suspended && j.suspendable() {
			// Even if the API would take the edit now: the job's children have copies of the templates.
			w.editing.Insert(j.GetNamespace())
			w.patch(j.Unstructured, "suspended for an edit", types.MergePatchType, j.adapter.SuspendPatch(j.GetResourceVersion(), true, true))
		} else if err := w.ungate(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// ungate asks the API server whether a job's templates may change, since each kind has its own rules and webhooks.
func (w *withdrawal) ungate(ctx context.Context, j *job) error {
	patch, err := client.MergeFromWithOptions(j.Unstructured, client.MergeFromWithOptimisticLock{}).Data(j.withoutGates())
	if err != nil {
		return err
	}
	err = w.client.Patch(ctx, j.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
	_, began, _ := unstructured.NestedString(j.Object, "status", "startTime")
	switch {
	case kube.Denied(err):
		return err
	case !kube.Rejected(err):
		w.patch(j.Unstructured, "ungated", types.MergePatchType, patch)
	case j.suspended && began && j.GroupVersionKind().Group == batchv1.GroupName:
		// Before Kubernetes 1.36 only a Job that has never started can be edited. Resuming it sets the time anew.
		w.Steps = append(w.Steps, engine.Step{Object: j.Unstructured, Action: "reset for an edit", Do: func(ctx context.Context) error {
			return w.client.Status().Patch(ctx, j.DeepCopy(), client.RawPatch(types.MergePatchType,
				fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"startTime":null}}`, j.GetResourceVersion())))
		}})
	case j.suspended || j.parent != nil && w.suspending.Has(j.parent.UID):
		w.Awaited = append(w.Awaited, fmt.Sprintf("%s cannot be edited yet (%v)", j.title(), err))
	default:
		w.stuck = append(w.stuck, j.title())
		return nil
	}
	w.editing.Insert(j.GetNamespace())
	return nil
}
