package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// ErrCounting means that the agent cannot tell yet whether a job has room.
var ErrCounting = errors.New("the agent has just started, and is adding up the memory of the jobs that run")

// annotationReread is changed so that the API server sends a pod again.
const annotationReread = "grove.io/reread"

// taskKey finds in a pass's context the task that it is for.
type taskKey struct{}

func taskOf(ctx context.Context) task {
	t, _ := ctx.Value(taskKey{}).(task)
	return t
}

// expectJobs lets the jobs that run make their reservations before any other is judged.
func (e *Engine) expectJobs() {
	for kind, subs := range e.watched {
		for _, sub := range kube.Filter(subs, func(s subscription) bool { return s.Job }) {
			for _, job := range e.stores[kind].List() {
				e.memory.expect(task{sub.controller, client.ObjectKeyFromObject(job.(client.Object))}) //nolint:forcetypeassert // a store holds objects
			}
		}
	}
}

// Reserve sets aside the estimated memory of the job that is being reconciled, in place of what it had, or fails with
// ErrCounting or kube.ErrNoMemory, and then has it reconciled again in time.
// Accepted says that by its status the job runs at this size: what an earlier agent has granted is not taken back.
func (env Env) Reserve(ctx context.Context, bytes int64, accepted bool) error {
	t := taskOf(ctx)
	if err := env.memory.reserve(t, min(bytes, kube.MaxJobMemory), accepted); err != nil {
		return err
	}
	env.rereadPods(ctx, t.key)
	return nil
}

// rereadPods mends the cache, which is filled before any job has its reservation. A failure must not hold up the job.
func (env Env) rereadPods(ctx context.Context, job Key) {
	if err := kube.Each(env.memory.restorable(job), func(name string) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: name}}
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, annotationReread, env.Clock.Now().UTC().Format(time.RFC3339Nano))
		return client.IgnoreNotFound(env.Client.Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)))
	}); err != nil {
		env.Log.WarnContext(ctx, "cannot read the clipped pods of a job again", "namespace", job.Namespace, "name", job.Name, "error", err)
	}
}

// KeepReservation is for a job that is not estimated now. It may grow meanwhile, so its status no longer vouches for its size.
func (env Env) KeepReservation(ctx context.Context) { env.memory.keep(taskOf(ctx)) }

// Unreserve gives back the memory of the job that is being reconciled.
func (env Env) Unreserve(ctx context.Context) { env.memory.release(taskOf(ctx)) }
