package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/podspec"
)

// Waiters fits the init container that Grove adds to the namespace in which it is to run.
type Waiters struct {
	// LimitRanges and Accounts read those kinds.
	LimitRanges, Accounts client.Reader
	// PullSecrets name the Secrets for the init container's image. The kubelet looks for them in the pod's namespace.
	PullSecrets []string
}

// Fit changes how the workload's pods are made.
func (f Waiters) Fit(ctx context.Context, w Workload) error {
	var ranges corev1.LimitRangeList
	if err := f.LimitRanges.List(ctx, &ranges, client.InNamespace(w.Job.GetNamespace())); err != nil {
		return fmt.Errorf("list the LimitRanges of %s: %w", w.Job.GetNamespace(), err)
	}
	if len(ranges.Items)+len(f.PullSecrets) == 0 {
		return nil
	}
	accounts := map[string][]corev1.LocalObjectReference{}
	for _, g := range w.Gangs {
		for i := range g.PodSets {
			set := &g.PodSets[i]
			if set.NewPod == nil {
				continue
			}
			var secrets []corev1.LocalObjectReference
			if len(f.PullSecrets) > 0 && len(set.Missing) > 0 {
				var err error
				if secrets, err = f.pullSecrets(ctx, set.NewPod(set.Missing[0]), accounts); err != nil {
					return err
				}
			}
			newPod := set.NewPod
			set.NewPod = func(slot Slot) *corev1.Pod {
				pod := newPod(slot)
				if podspec.FitWaiter(&pod.Spec, ranges.Items); secrets != nil {
					pod.Spec.ImagePullSecrets = slices.Clone(secrets)
				}
				return pod
			}
		}
	}
	return nil
}

// pullSecrets returns all that a pod needs, or nil if it has no init container of ours. Accounts remembers those of each ServiceAccount.
func (f Waiters) pullSecrets(ctx context.Context, pod *corev1.Pod, accounts map[string][]corev1.LocalObjectReference) ([]corev1.LocalObjectReference, error) {
	if !podspec.HasWaiter(&pod.Spec) {
		return nil, nil
	}
	secrets := pod.Spec.ImagePullSecrets
	// The API server gives a pod those of its ServiceAccount only if it names none.
	if name := cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, "default"); len(secrets) == 0 {
		if _, known := accounts[name]; !known {
			var account corev1.ServiceAccount
			// The pod of an account that does not exist is refused, which its job is told.
			if err := f.Accounts.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &account); client.IgnoreNotFound(err) != nil {
				return nil, fmt.Errorf("read ServiceAccount %s: %w", name, err)
			}
			accounts[name] = account.ImagePullSecrets
		}
		secrets = accounts[name]
	}
	return podspec.WithPullSecrets(secrets, f.PullSecrets), nil
}
