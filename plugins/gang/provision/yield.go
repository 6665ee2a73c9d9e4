package provision

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// Vacate deletes the placeholders on some nodes. It reads from the cache of an engine that runs Controllers.
func Vacate(ctx context.Context, c client.Client, nodes ...string) error {
	placeholders, err := listPlaceholders(ctx, c, allGangs)
	if err != nil || len(placeholders) == 0 {
		return err
	}
	wanted := sets.New(nodes...).Delete("")
	return kube.DeleteEach(ctx, c, kube.Filter(placeholders, func(pod *corev1.Pod) bool { return wanted.Has(pod.Spec.NodeName) }))
}

// yieldController does for pods that may not preempt a placeholder what the scheduler does for all others.
// It acts once for each, lest one that is unschedulable for another reason cost placeholders their nodes again and again.
func yieldController(env engine.Env) engine.Controller {
	return engine.Controller{
		Name: "provision-yield", Workers: 1,
		Watches: []engine.Watch{{
			Object:  &corev1.Pod{},
			Changed: engine.Compare(func(before, after *corev1.Pod) bool { return !keptOut(before) && keptOut(after) }),
			Keys: func(ctx context.Context, obj client.Object) []engine.Key {
				if pod, ok := obj.(*corev1.Pod); ok && keptOut(pod) {
					return engine.OwnKey(ctx, pod)
				}
				return nil
			},
		}},
		Reconcile: func(ctx context.Context, key engine.Key) (engine.Result, error) {
			return engine.Result{}, yield(ctx, env.Client, key)
		},
	}
}

func keptOut(pod *corev1.Pod) bool {
	return kube.PodUnschedulable(pod) != nil && !podspec.IsPlaceholder(pod) &&
		(ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever || ptr.Deref(pod.Spec.Priority, 0) <= placeholderPriority)
}

func yield(ctx context.Context, c client.Client, key engine.Key) error {
	placeholders, err := listPlaceholders(ctx, c, allGangs)
	if err != nil || len(placeholders) == 0 {
		return err
	}
	pod := &corev1.Pod{}
	if err := c.Get(ctx, key, pod); err != nil || !keptOut(pod) {
		return client.IgnoreNotFound(err)
	}
	var nodes corev1.NodeList
	var pods corev1.PodList
	if err := errors.Join(c.List(ctx, &nodes), c.List(ctx, &pods)); err != nil {
		return err
	}
	name := nodeFor(pod, kube.Pointers(nodes.Items), kube.Pointers(pods.Items))
	i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return nil
	}
	// One that waits would take the node first. These are made again after settleFor.
	rivals := kube.Filter(placeholders, func(p *corev1.Pod) bool {
		matches, _ := nodeaffinity.GetRequiredNodeAffinity(p).Match(&nodes.Items[i]) // a rule that does not parse matches nothing
		return matches && p.Spec.NodeName == "" && !neverBound(p)
	})
	if err := kube.DeleteEach(ctx, c, rivals); err != nil {
		return err
	}
	return Vacate(ctx, c, name)
}

// nodeFor returns a node that has placeholders, and that the pod would fit without them, or "".
func nodeFor(pod *corev1.Pod, nodes []*corev1.Node, pods []*corev1.Pod) string {
	held := sets.New[string]()
	for _, p := range pods {
		if podspec.IsPlaceholder(p) && p.Spec.NodeName != "" {
			held.Insert(p.Spec.NodeName)
		}
	}
	cluster := placement.NewCluster(kube.Filter(nodes, func(node *corev1.Node) bool { return held.Has(node.Name) }))
	for _, p := range pods {
		if held.Has(p.Spec.NodeName) && !podspec.IsPlaceholder(p) && !kube.PodFinished(p) {
			cluster.Add(placement.NewPod(p), p.Spec.NodeName)
		}
	}
	if found, short := cluster.Place(placement.Request{Pods: []*placement.Pod{placement.NewPod(pod)}}); short == nil {
		return found[0]
	}
	return ""
}
