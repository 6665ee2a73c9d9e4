//go:build unix

package faults

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

const tenantSuffix = "-tenant"

// tenant does what it can from a namespace of its own to hold up the user's gangs.
// None of its pods that can start takes a slot, so it is never a rival of theirs.
type tenant struct {
	client    client.Client
	history   *history
	namespace string

	deletions, forgeries atomic.Int64
}

func (t *tenant) job(name string, gpus int64, change func(*corev1.PodSpec)) client.Object {
	pod := template(trainingapi.PyTorch().Container, gpus)
	// The sandbox plays these pods' kubelet.
	pod.Annotations = nil
	change(&pod.Spec)
	return &trainingapi.PyTorchJob{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name}, Spec: trainingapi.PyTorchJobSpec{
		PyTorchReplicaSpecs: map[trainingapi.ReplicaType]trainingapi.ReplicaSpec{
			trainingapi.Master: {Replicas: ptr.To[int32](1), Template: pod}, trainingapi.Worker: {Replicas: ptr.To[int32](1), Template: pod},
		},
	}}
}

// moveIn comes before the user's jobs, so that these are ahead of them in the queue.
func (t *tenant) moveIn(ctx context.Context) error {
	missing := claimTemplate("unheard-of")
	missing.Namespace = t.namespace
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.namespace}}, missing,
		t.job("mistyped-class", gpusPerNode, withVolume("mistyped")),
		t.job("no-such-device", gpusPerNode, withDevice(missing.Name)),
		t.job("restless", 0, func(*corev1.PodSpec) {}),
	} {
		if err := t.client.Create(ctx, obj); err != nil {
			return err
		}
	}
	return nil
}

// run deletes a pod that runs each second, and has another claim a node that it was not promised, from a time yet to come.
func (t *tenant) run(ctx context.Context) {
	for turn := 0; pause(ctx, time.Second); turn++ {
		var list corev1.PodList
		if t.client.List(ctx, &list, client.InNamespace(t.namespace)) != nil || len(list.Items) == 0 {
			continue
		}
		pods, nodes := kube.Pointers(list.Items), all[*corev1.Node](t.history.now())
		if running := filter(pods, hasNode); len(running) > 0 && t.client.Delete(ctx, running[turn%len(running)]) == nil {
			t.deletions.Add(1)
		}
		if t.client.Patch(ctx, pods[turn%len(pods)], mergePatch(`{"metadata":{"annotations":{%q:%q,%q:%q}}}`,
			gangapi.AnnotationPromisedNode, nodes[turn%len(nodes)].Name,
			gangapi.AnnotationReleasedAt, time.Now().Add(9*time.Minute).UTC().Format(time.RFC3339))) == nil {
			t.forgeries.Add(1)
		}
	}
}
