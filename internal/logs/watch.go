package logs

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubectl-grove/grove/internal/kube"
)

// watch keeps the tails up to date. Whenever a watch ends it lists again, which makes up for anything missed.
func (f *follower) watch(ctx context.Context, version string) {
	err := f.watchFrom(ctx, version)
	for warned := false; ctx.Err() == nil; {
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			f.out.abort(err)
		} else if err != nil && !warned {
			f.out.note("warning: %v; trying again", kube.Explain(err))
		}
		warned = err != nil
		if f.pause(ctx) {
			err = f.listAndWatch(ctx)
		}
	}
}

func (f *follower) listAndWatch(ctx context.Context) error {
	pods, version, err := f.list(ctx)
	if err != nil {
		return err
	}
	present := map[types.UID]bool{}
	for _, pod := range pods {
		present[pod.UID] = true
	}
	f.forget(func(uid types.UID) bool { return !present[uid] })
	f.see(ctx, false, pods...)
	return f.watchFrom(ctx, version)
}

func (f *follower) watchFrom(ctx context.Context, version string) error {
	events, err := f.Pods.Watch(ctx, metav1.ListOptions{LabelSelector: f.Selector, ResourceVersion: version})
	if err != nil {
		return fmt.Errorf("watch the job's pods: %w", err)
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		switch pod, isPod := event.Object.(*corev1.Pod); {
		case !isPod:
			// The version has expired, or the stream broke.
			return nil
		case event.Type == watch.Deleted:
			f.forget(func(uid types.UID) bool { return uid == pod.UID })
		case f.keeps(pod):
			f.see(ctx, false, pod)
		}
	}
	return nil
}
