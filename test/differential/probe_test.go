//go:build unix

package differential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// A probe is a pod with which the scheduler is asked a question.
type probe struct {
	pod *corev1.Pod
	// unbound names the pod's volume claims that had no volume before it came.
	unbound []client.ObjectKey
}

// node is "" if the scheduler refused the pod.
func (p probe) node() string { return p.pod.Spec.NodeName }

// shunning is a resource that every node has but one. A probe is steered by
// these, since node affinity, taints and cordons all change what a spread counts.
func shunning(node *corev1.Node) corev1.ResourceName {
	return corev1.ResourceName("steer.example.com/not-" + node.Name)
}

// steerable completes a node. No kubelet looks after it, so its pods stay as the scheduler leaves them.
func (s *scenario) steerable(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	for _, other := range s.nodes {
		if other.Name != node.Name {
			node.Status.Allocatable[shunning(other)] = quantity(100)
		}
	}
	node.Status.Capacity = maps.Clone(node.Status.Allocatable)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node
}

// probe offers a pod of the role to the scheduler, for any of the nodes. One that is bound stays until it is withdrawn.
func (t *trial) probe(ctx context.Context, r *role, nodes ...string) (p probe, err error) {
	t.probes++
	p.pod = r.pod.DeepCopy()
	p.pod.Name = fmt.Sprint(r.name, "-probe-", t.probes)
	for _, node := range t.nodes {
		if !slices.Contains(nodes, node.Name) {
			p.pod.Spec.Containers[0].Resources.Limits[shunning(node)] = quantity(1)
		}
	}
	p.unbound = kube.Filter(volumeClaims(p.pod), func(key client.ObjectKey) bool { return t.volumeBound(ctx, key) != nil })
	if err := t.client.Create(ctx, p.pod); err != nil {
		return p, err
	}
	if p.pod, err = t.verdict(ctx, p.pod, 0); err != nil {
		return p, err
	}
	if p.node() == "" {
		return p, t.withdraw(ctx, p)
	}
	return p, t.await(ctx, func() error { return t.claimsSettled(ctx, p.pod) })
}

// premature matches the refusals of a pod whose claims the scheduler has yet to see.
var premature = regexp.MustCompile(`waiting for ephemeral volume controller|" not found|could not find`)

// verdict returns the pod once it is bound, or has been refused for longer than the patience.
func (t *trial) verdict(ctx context.Context, of *corev1.Pod, patience time.Duration) (*corev1.Pod, error) {
	pod, began := &corev1.Pod{}, time.Now()
	return pod, t.await(ctx, func() error {
		if err := t.cache.Get(ctx, client.ObjectKeyFromObject(of), pod); err != nil {
			return err
		}
		refusal := kube.PodUnschedulable(pod)
		refused := refusal != nil && !premature.MatchString(refusal.Message) && time.Since(began) >= patience
		return unless(pod.Spec.NodeName != "" || refused, "the scheduler has not decided on %s: %s", pod.Name, schedulerSays(pod))
	})
}

// claimsSettled returns nil once the cache shows all the pod's claims: as its own, if it has a node.
func (t *trial) claimsSettled(ctx context.Context, pod *corev1.Pod) error {
	var errs []error
	for _, key := range volumeClaims(pod) {
		if errs = append(errs, t.cache.Get(ctx, key, &corev1.PersistentVolumeClaim{})); pod.Spec.NodeName != "" {
			errs = append(errs, t.volumeBound(ctx, key))
		}
	}
	var names []string
	for _, claim := range pod.Spec.ResourceClaims {
		name := claim.ResourceClaimName
		for _, status := range pod.Status.ResourceClaimStatuses {
			if status.Name == claim.Name {
				name = status.ResourceClaimName
			}
		}
		names = append(names, ptr.Deref(name, ""))
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		names = append(names, status.ResourceClaimName)
	}
	for _, name := range names {
		claim := &resourcev1.ResourceClaim{}
		errs = append(errs, t.cache.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, claim),
			unless(pod.Spec.NodeName == "" || reservedFor(claim, pod), "claim %s is not reserved for %s", name, pod.Name))
	}
	return errors.Join(errs...)
}

func reservedFor(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == pod.UID })
}

// withdraw leaves the cluster as it was before the probe.
func (t *trial) withdraw(ctx context.Context, p probe) error {
	// An ephemeral claim goes with its pod, so it is read first.
	var claims []*corev1.PersistentVolumeClaim
	for _, key := range p.unbound {
		if claim := (&corev1.PersistentVolumeClaim{}); t.cache.Get(ctx, key, claim) == nil {
			claims = append(claims, claim)
		}
	}
	if err := t.client.Delete(ctx, p.pod.DeepCopy(), client.GracePeriodSeconds(0)); err != nil {
		return err
	}
	for _, claim := range claims {
		if err := t.unbind(ctx, claim); err != nil {
			return err
		}
	}
	return t.await(ctx, func() error {
		var claims resourcev1.ResourceClaimList
		if err := t.cache.List(ctx, &claims, client.InNamespace(p.pod.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for _, claim := range kube.Pointers(claims.Items) {
			if reservedFor(claim, p.pod) || claim.Status.Allocation != nil && len(claim.Status.ReservedFor) == 0 {
				return fmt.Errorf("claim %s keeps its devices", claim.Name)
			}
		}
		return t.gone(ctx, p.pod)
	})
}

func (t *trial) gone(ctx context.Context, obj client.Object) error {
	err := t.cache.Get(ctx, client.ObjectKeyFromObject(obj), kube.Copy(obj))
	return unless(apierrors.IsNotFound(err), "%s is still there", obj.GetName())
}
