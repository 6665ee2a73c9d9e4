package gang

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Observer takes snapshots of a cluster. It digests a pod again only when that has changed.
type Observer struct {
	digests map[types.UID]*placement.Pod
}

// Snapshot reads all that admission depends on, from a cache or from the API server.
func (o *Observer) Snapshot(ctx context.Context, reader client.Reader) (admission.Snapshot, error) {
	gangs, err := engine.Shared[*api.PodGang](ctx, reader, &api.PodGangList{}, engine.Key{})
	if err != nil {
		return admission.Snapshot{}, fmt.Errorf("list PodGangs: %w", err)
	}
	if len(gangs) == 0 {
		o.digests = nil
		return admission.Snapshot{}, nil
	}
	pods, err := engine.Shared[*corev1.Pod](ctx, reader, &corev1.PodList{}, engine.Key{})
	if err != nil {
		return admission.Snapshot{}, fmt.Errorf("list pods: %w", err)
	}
	nodes, err := engine.Shared[*corev1.Node](ctx, reader, &corev1.NodeList{}, engine.Key{})
	if err != nil {
		return admission.Snapshot{}, fmt.Errorf("list nodes: %w", err)
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := reader.List(ctx, &budgets); err != nil {
		return admission.Snapshot{}, fmt.Errorf("list PodDisruptionBudgets: %w", err)
	}

	snapshot := admission.Snapshot{
		Gangs: gangs, Nodes: nodes, Pods: make([]*placement.Pod, 0, len(pods)), Budgets: kube.Pointers(budgets.Items),
		MissingClaims: map[*placement.Pod]string{},
	}
	claims := &volumes{ctx: ctx, reader: reader}
	digests := make(map[types.UID]*placement.Pod, len(pods))
	for _, pod := range pods {
		digest := o.digests[pod.UID]
		// A waiting pod's digest also depends on its volumes, which change apart from it.
		if digest == nil || digest.Object.ResourceVersion != pod.ResourceVersion || (pod.Spec.NodeName == "" && len(pod.Spec.Volumes) > 0) {
			digest = placement.NewPod(pod, claims)
		}
		digests[pod.UID] = digest
		snapshot.Pods = append(snapshot.Pods, digest)
	}
	o.digests = digests

	devices, err := readDevices(ctx, reader)
	if len(devices.Classes) > 0 {
		ledger := placement.NewLedger(devices, nodes, snapshot.Pods)
		snapshot.Nodes = make([]*corev1.Node, len(nodes))
		for i, node := range nodes {
			snapshot.Nodes[i] = ledger.Node(node)
		}
		for i, pod := range snapshot.Pods {
			snapshot.Pods[i] = ledger.Pod(pod)
		}
	}
	// Last, since counting devices replaces the digests.
	for _, digest := range snapshot.Pods {
		if claim := claims.missing(digest.Object); claim != "" {
			snapshot.MissingClaims[digest] = claim
		}
	}
	return snapshot, errors.Join(claims.err, err)
}

// Imagine is a snapshot in which these gangs and pods exist, in place of any of the same names.
func Imagine(ctx context.Context, reader client.Reader, gangs []*api.PodGang, pods []*corev1.Pod) (admission.Snapshot, error) {
	return (&Observer{}).Snapshot(ctx, overlay{reader, gangs, pods})
}

type overlay struct {
	client.Reader
	gangs []*api.PodGang
	pods  []*corev1.Pod
}

func (o overlay) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	err := o.Reader.List(ctx, list, opts...)
	switch list := list.(type) {
	case *api.PodGangList:
		list.Items = replaced(list.Items, o.gangs)
	case *corev1.PodList:
		list.Items = replaced(list.Items, o.pods)
	}
	return err
}

func replaced[T any, P interface {
	*T
	client.Object
}](stored []T, imagined []P) []T {
	var items []T
	names := map[client.ObjectKey]bool{}
	for _, obj := range imagined {
		items, names[client.ObjectKeyFromObject(obj)] = append(items, *obj), true
	}
	for i := range stored {
		if !names[client.ObjectKeyFromObject(P(&stored[i]))] {
			items = append(items, stored[i])
		}
	}
	return items
}

// volumes reads claims on first use, since most clusters' waiting pods have none.
type volumes struct {
	ctx    context.Context //nolint:containedctx // lives for one call of Snapshot
	reader client.Reader
	// bound holds each claim's volume, or nil for one that is unbound.
	bound map[types.NamespacedName]*corev1.PersistentVolume
	err   error
}

func (v *volumes) NodeAffinity(namespace, claim string) (*corev1.NodeSelector, bool) {
	if v.bound == nil {
		v.load()
	}
	volume := v.bound[types.NamespacedName{Namespace: namespace, Name: claim}]
	if volume == nil || volume.Spec.NodeAffinity == nil {
		return nil, volume != nil
	}
	return volume.Spec.NodeAffinity.Required, true
}

// missing names a claim that a waiting pod mounts and that does not exist, or returns "".
func (v *volumes) missing(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && pod.Spec.NodeName == "" {
			if v.bound == nil {
				v.load()
			}
			if _, exists := v.bound[types.NamespacedName{Namespace: pod.Namespace, Name: claim.ClaimName}]; !exists {
				return claim.ClaimName
			}
		}
	}
	return ""
}

func (v *volumes) load() {
	var claims corev1.PersistentVolumeClaimList
	var all corev1.PersistentVolumeList
	if err := errors.Join(v.reader.List(v.ctx, &claims), v.reader.List(v.ctx, &all)); err != nil {
		v.err = fmt.Errorf("list volumes: %w", err)
	}
	byName := map[string]*corev1.PersistentVolume{}
	for _, volume := range kube.Pointers(all.Items) {
		byName[volume.Name] = volume
	}
	v.bound = map[types.NamespacedName]*corev1.PersistentVolume{}
	for _, claim := range kube.Pointers(claims.Items) {
		if !kube.Deleting(claim) {
			v.bound[client.ObjectKeyFromObject(claim)] = byName[claim.Spec.VolumeName]
		}
	}
}
