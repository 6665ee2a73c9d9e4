package kube

import (
	"cmp"
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Events writes events at once rather than from a queue, which a plugin that is
// about to exit would lose. Callers report changes only, so nothing is aggregated.
type Events struct {
	Client client.Client
	Clock  clock.PassiveClock
	Log    *slog.Logger
}

// Record writes an event of type corev1.EventTypeNormal or EventTypeWarning. A
// failure is only logged, since the object's status says the same.
func (e Events) Record(ctx context.Context, obj client.Object, eventType, reason, message string) {
	gvk, err := e.Client.GroupVersionKindFor(obj)
	if err == nil {
		now := metav1.NewTime(e.Clock.Now())
		err = e.Client.Create(ctx, &corev1.Event{
			// The API server takes the events of a cluster-scoped object in the default namespace.
			ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault), GenerateName: obj.GetName() + "-"},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind,
				Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
			},
			Type: eventType, Reason: reason, Message: Shorten(message),
			Source:         corev1.EventSource{Component: "grove"},
			FirstTimestamp: now, LastTimestamp: now, Count: 1,
		})
	}
	log := e.Log.With("kind", gvk.Kind, "namespace", obj.GetNamespace(), "name", obj.GetName(), "reason", reason)
	log.InfoContext(ctx, message)
	if err != nil && ctx.Err() == nil {
		log.WarnContext(ctx, "could not write the event", "error", err)
	}
}
