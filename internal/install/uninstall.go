package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
)

// Removal is what uninstalling would delete.
type Removal struct {
	Objects []*unstructured.Unstructured
	// Lost counts the objects that go with the CRDs, by the name of the CRD.
	Lost map[string]int64
	// NamespaceInUse says that our namespace stays, because deleting it would take somebody's jobs or pods along.
	NamespaceInUse bool

	// Withdrawal is what other controllers' objects need. PlanWithdrawal sets it.
	Withdrawal engine.Withdrawal

	plugins  []engine.Plugin
	releases []func(context.Context, client.Client) error
}

// PlanWithdrawal has Remove free what depends on the plugins, and fails if some of that cannot be freed.
func (r *Removal) PlanWithdrawal(ctx context.Context, c client.Client, plugins []engine.Plugin) (err error) {
	r.plugins = plugins
	r.Withdrawal, err = PlanWithdrawal(ctx, c, plugins)
	return cmp.Or(err, r.Withdrawal.Refusal)
}

// PlanRemoval lists what install wrote. CRDs, and with them all jobs and the users' rights to those, are included only if asked for.
func PlanRemoval(ctx context.Context, c client.Client, withCRDs bool) (Removal, error) {
	objects, err := listInstalled(ctx, c)
	if err != nil {
		return Removal{}, err
	}
	if !withCRDs {
		objects = slices.DeleteFunc(objects, func(obj *unstructured.Unstructured) bool { return IsUserRole(obj) })
	}
	r := Removal{Objects: objects, Lost: map[string]int64{}}
	crds := &unstructured.UnstructuredList{}
	crds.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind(kindCRD))
	if err := c.List(ctx, crds, client.MatchingLabels{LabelInstalledBy: InstalledBy}); err != nil {
		return Removal{}, fmt.Errorf("list Grove's CRDs: %w", err)
	}
	kueue, err := HasKueueCRD(ctx, c)
	if err != nil {
		return Removal{}, err
	}
	inSystemNamespace := int64(0)
	for _, crd := range kube.Pointers(crds.Items) {
		if kueue && definedKind(crd).Group == kube.KueueGroup {
			// Kueue was applied over it, which leaves our label in place.
			continue
		}
		scope := client.NewNamespacedClient(c, kube.SystemNamespace)
		if withCRDs {
			scope, r.Objects = c, append(r.Objects, crd)
		}
		count, err := countObjects(ctx, scope, crd)
		switch namespaced, _, _ := unstructured.NestedString(crd.Object, "spec", "scope"); {
		case err != nil:
			return Removal{}, fmt.Errorf("list %s: %w", crd.GetName(), err)
		case withCRDs && count > 0:
			r.Lost[crd.GetName()] = count
		case !withCRDs && namespaced == string(apiextensionsv1.NamespaceScoped):
			inSystemNamespace += count
		}
	}

	held, err := getLease(ctx, c)
	if err != nil {
		return Removal{}, fmt.Errorf("read the Lease: %w", err)
	}
	if held != nil {
		r.Objects = append(r.Objects, held)
	}
	err = r.planNamespace(ctx, c, inSystemNamespace > 0)
	return r, err
}

func (r *Removal) planNamespace(ctx context.Context, c client.Client, holdsJobs bool) error {
	namespace, err := kube.Stored(ctx, c, named(corev1.SchemeGroupVersion.WithKind(kindNamespace), "", kube.SystemNamespace))
	if namespace == nil || !ours(namespace) {
		return err
	}
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(kube.SystemNamespace)); err != nil {
		return fmt.Errorf("list the pods in %s: %w", kube.SystemNamespace, err)
	}
	r.NamespaceInUse = holdsJobs || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Labels[kube.LabelName] != AgentName && !ours(&pod) })
	if !r.NamespaceInUse {
		r.Objects = append(r.Objects, namespace)
	}
	return nil
}

// Remove deletes the objects, and waits until they are gone, so that an install may follow at once.
func (i Installer) Remove(ctx context.Context, r Removal) error {
	for _, obj := range r.Objects {
		if err := i.remove(ctx, obj); err != nil {
			return err
		}
	}
	// A job that cannot be freed must not keep the rest in place.
	return errors.Join(i.Withdraw(ctx, r.plugins, false, time.Time{}), i.finishRemoval(ctx, r))
}

func (i Installer) finishRemoval(ctx context.Context, r Removal) error {
	if i.DryRun {
		return removeOrphans(ctx, i.Client, r.Objects)
	}
	for _, obj := range r.Objects {
		if err := i.awaitGone(ctx, &r, obj); err != nil {
			return err
		}
	}
	if err := wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) { return r.release(ctx, i.Client) }); err != nil {
		return fmt.Errorf("release the jobs' pods: %w", err)
	}
	return removeOrphans(ctx, i.Client, r.Objects)
}

func (i Installer) awaitGone(ctx context.Context, r *Removal, obj *unstructured.Unstructured) error {
	var held []string
	err := wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		live, err := kube.Stored(ctx, i.Client, obj)
		switch {
		case live == nil || live.GetUID() != obj.GetUID():
			return true, err
		case obj.GetKind() != kindCRD:
			return false, nil
		}
		if _, err := r.release(ctx, i.Client); err != nil {
			return false, err
		}
		still, err := liftFinalizers(ctx, i.Client, live)
		if err == nil {
			held = still
		}
		return false, err
	})
	switch {
	case err == nil:
		return nil
	case !outOfTime(ctx):
		return fmt.Errorf("wait for %s to go: %w; see kubectl describe %[1]s", kube.Ref(obj), err)
	case len(held) > 0:
		return fmt.Errorf("timed out while %s is being deleted, because %s; run the controller that lifts it, or remove it with kubectl edit, and then uninstall again",
			kube.Ref(obj), kube.Some(held))
	}
	return fmt.Errorf("timed out while %s is being deleted; see kubectl describe %[1]s, and uninstall again", kube.Ref(obj))
}

// outOfTime does not go by the last error. A request that the deadline cuts off looks like an
// unreachable cluster, and the client refuses one a moment early if it would have to wait past that.
func outOfTime(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return limited && time.Until(deadline) < pollEvery
}
