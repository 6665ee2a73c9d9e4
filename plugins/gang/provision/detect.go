package provision

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	// rediscover is how long an autoscaler, or the lack of one, is taken for granted.
	rediscover = 5 * time.Minute

	karpenterGroup = "karpenter.sh"
	// statusConfigMap is what the cluster autoscaler writes in its own namespace, even where it runs outside the cluster.
	statusConfigMap = "cluster-autoscaler-status"
)

// autoscalers are those that the cluster shows signs of.
type autoscalers struct{ karpenter, clusterAutoscaler bool }

// Detector looks for a node autoscaler now and then. It is for one goroutine at a time.
type Detector struct {
	Env engine.Env
	// found stands until foundUntil.
	found      autoscalers
	foundUntil time.Time
}

// Autoscaled reports whether one is found, or an administrator has said so. If that cannot be told now, the last answer stands for a while.
func (d *Detector) Autoscaled(ctx context.Context) bool {
	if _, err := d.autoscalers(ctx); err != nil {
		d.foundUntil = d.Env.Clock.Now().Add(poll)
		d.Env.Log.DebugContext(ctx, "cannot tell whether a node autoscaler runs", "error", err)
	}
	return d.found != autoscalers{} || d.Env.Options[optionPlaceholders] == placeholdersOn
}

func (r *reconciler) seesPlaceholders(found autoscalers) bool {
	mode := r.env.Options[optionPlaceholders]
	return mode == placeholdersOn || mode != placeholdersOff && found != autoscalers{}
}

// autoscalers takes what it may not read for absent.
func (d *Detector) autoscalers(ctx context.Context) (autoscalers, error) {
	if d.Env.Clock.Now().Before(d.foundUntil) {
		return d.found, nil
	}
	pools, err := kube.ListMetadata(ctx, d.Env.Live, schema.GroupVersionKind{Group: karpenterGroup, Version: "v1", Kind: "NodePool"})
	if err != nil && !kube.Denied(err) {
		return autoscalers{}, fmt.Errorf("look for Karpenter: %w", err)
	}
	found := autoscalers{karpenter: len(pools) > 0}
	// Any user could make a ConfigMap of that name in a namespace of their own.
	for _, namespace := range []string{metav1.NamespaceSystem, "openshift-machine-api"} {
		switch err := d.Env.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: statusConfigMap}, &corev1.ConfigMap{}); {
		case err == nil:
			found.clusterAutoscaler = true
		case !apierrors.IsNotFound(err) && !kube.Denied(err):
			return autoscalers{}, fmt.Errorf("look for the cluster autoscaler: %w", err)
		}
	}
	d.found, d.foundUntil = found, d.Env.Clock.Now().Add(rediscover)
	return found, nil
}
