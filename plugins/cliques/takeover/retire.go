package takeover

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

func groveKind(kind string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "grove.io", Version: "v1alpha1", Kind: kind}
}

func upstreamFinalizers() []string {
	return []string{
		"grove.io/podcliqueset.grove.io", "grove.io/podcliquescalinggroup.grove.io", "grove.io/podclique.grove.io", "grove.io/computedomain-finalizer",
	}
}

// retirement is one call of Retire.
type retirement struct {
	client client.Client
	report func(obj client.Object, action string)
	// webhooksStay says that their deletion was not stored, as in a dry run.
	// With nobody behind them they would refuse every patch, so none is sent.
	webhooksStay bool
}

// Retire removes what a stopped operator leaves in the way: its webhook
// configurations and its finalizers. It also hands each set's token Secret to
// the Role that goes with it, so that deleting the Role is enough to remove both.
// It reports each object that it changes, and may be interrupted and called again.
func (Upstream) Retire(ctx context.Context, c client.Client, report func(obj client.Object, action string)) error {
	r := &retirement{client: c, report: report}
	// First, since they would refuse the other writes.
	if err := r.deleteWebhooks(ctx); err != nil {
		return err
	}
	for _, kind := range []schema.GroupVersionKind{
		{Group: "resource.nvidia.com", Version: "v1beta1", Kind: "ComputeDomain"},
		groveKind("PodClique"),
		groveKind("PodCliqueScalingGroup"),
		// Last, so that a set looks like upstream's for as long as any child does.
		groveKind("PodCliqueSet"),
	} {
		if err := r.removeFinalizers(ctx, kind); err != nil {
			return err
		}
	}
	sets, err := kube.ListMetadata(ctx, c, groveKind("PodCliqueSet"))
	if err != nil {
		return fmt.Errorf("list PodCliqueSets: %w", err)
	}
	for _, set := range sets {
		if err := r.handOverTokens(ctx, set); err != nil {
			return fmt.Errorf("hand the token of %s in namespace %s to its Role: %w", kube.Ref(set), set.Namespace, err)
		}
	}
	return nil
}

func (r *retirement) removeFinalizers(ctx context.Context, kind schema.GroupVersionKind) error {
	objects, err := kube.ListMetadata(ctx, r.client, kind)
	if err != nil {
		return fmt.Errorf("list %ss: %w", kind.Kind, err)
	}
	type outcome struct {
		obj     *metav1.PartialObjectMetadata
		changed bool
	}
	outcomes := make([]outcome, len(objects))
	for i, obj := range objects {
		outcomes[i].obj = obj
	}
	err = kube.Each(kube.Pointers(outcomes), func(o *outcome) (err error) {
		held := func(obj *metav1.PartialObjectMetadata) bool { return kube.Bears(obj, upstreamFinalizers()...) }
		o.changed, err = r.persist(ctx, o.obj, held, func(obj *metav1.PartialObjectMetadata) (bool, error) {
			return kube.Lift(ctx, r.client, obj, upstreamFinalizers()...)
		})
		if err != nil {
			return fmt.Errorf("remove the finalizer of %s in namespace %s: %w", kube.Ref(o.obj), o.obj.Namespace, err)
		}
		return nil
	})
	// Afterwards, so that the reports come one at a time and in order.
	for _, o := range outcomes {
		if o.changed {
			r.report(o.obj, "finalizer removed")
		}
	}
	return err
}

// handOverTokens spares the agent any right on Secrets. It reads only their metadata.
func (r *retirement) handOverTokens(ctx context.Context, set *metav1.PartialObjectMetadata) error {
	inSet := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: set.Namespace, Name: name} }
	role, err := getMetadata(ctx, r.client, rbacv1.SchemeGroupVersion.WithKind("Role"), inSet("grove.io:pcs:"+set.Name))
	if err != nil || role == nil || !ownedBy(role, set) {
		return err
	}
	secret, err := getMetadata(ctx, r.client, corev1.SchemeGroupVersion.WithKind("Secret"), inSet(set.Name+"-ic-sat"))
	if err != nil {
		return err
	}
	changed, err := r.edit(ctx, secret, func(obj *metav1.PartialObjectMetadata) bool {
		owned := ownedBy(obj, set)
		obj.OwnerReferences = []metav1.OwnerReference{{APIVersion: role.APIVersion, Kind: role.Kind, Name: role.Name, UID: role.UID}}
		return owned
	})
	if changed && err == nil {
		r.report(secret, "handed to "+kube.Ref(role))
	}
	return err
}

func ownedBy(obj, owner metav1.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
}

// edit patches an object, which may be nil, if change says so.
func (r *retirement) edit(ctx context.Context, obj *metav1.PartialObjectMetadata, change func(*metav1.PartialObjectMetadata) bool) (changed bool, err error) {
	due := func(obj *metav1.PartialObjectMetadata) bool { return change(obj.DeepCopy()) }
	return r.persist(ctx, obj, due, func(obj *metav1.PartialObjectMetadata) (bool, error) {
		edited := obj.DeepCopy()
		change(edited)
		err := r.client.Patch(ctx, edited, client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{}))
		return err == nil, client.IgnoreNotFound(err)
	})
}

// persist makes a write that is due. It starts again from the stored object after
// a conflict, and while an API server has yet to learn that the webhooks are gone.
func (r *retirement) persist(ctx context.Context, obj *metav1.PartialObjectMetadata,
	due func(*metav1.PartialObjectMetadata) bool, write func(*metav1.PartialObjectMetadata) (bool, error),
) (changed bool, err error) {
	var refusal error
	// About ten seconds in all.
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Steps: 10}
	err = wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (done bool, err error) {
		if refusal != nil {
			if obj, err = getMetadata(ctx, r.client, obj.GroupVersionKind(), client.ObjectKeyFromObject(obj)); err != nil {
				return false, err
			}
		}
		if obj == nil || !due(obj) {
			return true, nil
		}
		if changed = true; !r.webhooksStay {
			changed, refusal = write(obj)
		}
		if apierrors.IsConflict(refusal) || fromUpstreamWebhook(refusal) {
			return false, nil
		}
		return true, refusal
	})
	switch {
	case ctx.Err() != nil || !wait.Interrupted(err):
		return changed, err
	case fromUpstreamWebhook(refusal):
		return false, fmt.Errorf("%w; remove that webhook, and stop whatever restores it, such as a GitOps tool", refusal)
	default:
		return false, fmt.Errorf("%w; stop whatever keeps changing it", refusal)
	}
}
