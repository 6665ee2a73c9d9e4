package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
)

// bytesPerPod is what admission takes for a pod that does not exist yet. The cache is charged for those that do.
const bytesPerPod = 2 << 10

// controller is the workload.Controller of one adopted kind.
type controller struct {
	env     engine.Env
	all     adapter.Adapters
	adapter adapter.Adapter
	shared  *workload.Reconciler[client.Object]
	warned  warner
}

func (c *controller) reconcile(ctx context.Context, key engine.Key) (engine.Result, error) {
	if !c.env.Scope.CoversJob(c.adapter.Kind.Kind, key.Namespace, key.Name) {
		return engine.Result{}, nil
	}
	if dropped, err := c.dropUnwantedLeaders(ctx, key); dropped || err != nil || !c.env.Watches(c.adapter.Object) {
		return engine.Result{Requeue: dropped}, err
	}
	// The API's default for a Job is to leave its children behind.
	if err := kube.DeleteEach(ctx, c.env.Client, kube.Filter(c.gangs(key), func(g *gangapi.PodGang) bool { return c.orphaned(g) })); err != nil {
		return engine.Result{}, err
	}
	return c.shared.Reconcile(ctx, key)
}

// gangs returns those of all jobs of that name, whatever their kind.
func (c *controller) gangs(job engine.Key) []*gangapi.PodGang {
	job.Name = kube.Abbreviate(job.Name, validation.LabelValueMaxLength)
	return engine.Children[*gangapi.PodGang](c.env, job)
}

// podsOf returns those of the job that has the adapter's ID.
func (c *controller) podsOf(ctx context.Context, namespace, id string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := c.env.Client.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{c.index(): id})
	return kube.Pointers(list.Items), err
}

func (c *controller) orphaned(gang client.Object) bool {
	return len(gang.GetOwnerReferences()) == 0 && strings.HasSuffix(gang.GetName(), "."+c.adapter.Name())
}

// Plan describes the job. One that is not adopted has no gangs.
func (c *controller) Plan(ctx context.Context, job client.Object) (workload.Plan, error) {
	key := client.ObjectKeyFromObject(job)
	owners := workload.NewOwnership(job, c.adapter.GroupVersionKind)
	stored := workload.Owned(owners, c.gangs(key))
	if err := kube.DeleteEach(ctx, c.env.Client, owners.Leftovers); err != nil {
		return nil, err
	}
	kueue, err := adapter.KueueFor(job, func() (bool, error) { return c.env.BesideKueue, nil })
	if err != nil {
		return nil, err
	}
	if standing := c.all.Standing(c.adapter, job); standing != adapter.Adopted {
		c.env.Unreserve(ctx)
		err := kube.Converge(ctx, c.env.Client, stored, nil, nil)
		if standing == adapter.Ungated && !kueue.Alone {
			err = errors.Join(err, c.takeUp(ctx, job, !kueue.Admits))
		}
		return nil, err
	}

	p := &pass{controller: c, object: job}
	var quotas corev1.ResourceQuotaList
	p.pods, err = c.podsOf(ctx, key.Namespace, c.adapter.ID(job))
	if err := errors.Join(err, c.env.Client.List(ctx, &quotas, client.InNamespace(key.Namespace))); err != nil {
		return nil, err
	}
	whole, err := c.withChildJobs(ctx, job)
	if err != nil {
		return nil, err
	}
	if p.job, err = c.adapter.Describe(whole, p.pods); err == nil {
		p.workload, err = c.adapter.Workload(job, p.job, p.pods)
	}
	if err != nil {
		return nil, &workload.InvalidError{Cause: err}
	}
	if kueue.Admits {
		if p.job.Hold = adapter.HoldNever; adapter.Held(job) && c.adapter.SuspendField != nil {
			// It stays as it is until Kueue admits it.
			return nil, c.patch(engine.As(ctx, "left to Kueue"), job, c.adapter.SuspendPatch(job.GetResourceVersion(), p.job.Suspended, false))
		}
		// Kueue keeps its time, too.
		p.workload.Job = kube.Copy(job)
		delete(p.workload.Job.GetLabels(), queueapi.LabelTimeLimit)
	}
	if err := c.reserve(ctx, p, len(stored) > 0); err != nil {
		return nil, err
	}
	p.workload.Stored = stored
	c.adapter.KeepGangs(&p.workload, p.job)
	underQuota := slices.ContainsFunc(kube.Pointers(quotas.Items), quota.LimitsPods)
	mayHold := p.job.Hold == adapter.HoldUnderQuota || c.adapter.Leaders && !kueue.Admits
	p.workload.CreatedOnAdmission = p.job.Hold == adapter.HoldAlways || mayHold && underQuota
	if p.job.Fragile && p.job.Hold == adapter.HoldAlways && !p.job.Suspended {
		p.workload.Annotations = kube.Merge(p.workload.Annotations, map[string]string{gangapi.AnnotationSuspendFirst: "true"})
	}
	p.workload.Topology, err = adapter.ReadTopology(ctx, workload.TopologyReader(c.env), p.workload)
	return p, err
}

func (c *controller) reserve(ctx context.Context, p *pass, accepted bool) error {
	if len(p.workload.Gangs) == 0 {
		c.env.Unreserve(ctx)
		return nil
	}
	err := c.env.Reserve(ctx, p.job.Pods()*bytesPerPod, accepted)
	if errors.Is(err, kube.ErrNoMemory) {
		return &workload.InvalidError{Cause: err, Reason: workload.ReasonWaitingForMemory}
	}
	return err
}

// takeUp gates the templates of a job that no policy has marked, which is possible only while it is suspended.
func (c *controller) takeUp(ctx context.Context, job client.Object, mayHold bool) error {
	described, _ := c.adapter.Describe(job, nil)
	if !described.Suspended || described.Hold == adapter.HoldNever || described.End != nil {
		return nil
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(c.adapter.GroupVersionKind)
	if err := c.env.Live.Get(ctx, client.ObjectKeyFromObject(job), live); err != nil || live.GetGeneration() != job.GetGeneration() {
		return client.IgnoreNotFound(err)
	}
	marked := live.DeepCopy()
	// A job that was suspended after its creation stays so until its user resumes it.
	if c.adapter.Mark(marked); mayHold && (job.GetGeneration() == 1 || described.Unstarted) {
		marked.SetAnnotations(kube.Merge(marked.GetAnnotations(), map[string]string{adapter.AnnotationHeld: "true"}))
	}
	patch, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(marked)
	if err == nil {
		err = c.patch(engine.As(ctx, "adopted"), job, patch)
	}
	if kube.Rejected(err) && !kube.Denied(err) {
		return &workload.InvalidError{Cause: fmt.Errorf("its pod templates cannot be gated, so create it again: %w", err)}
	}
	return err
}

func (c *controller) patch(ctx context.Context, job client.Object, patch []byte) error {
	return kube.Refused("patch", job, client.IgnoreNotFound(c.env.Client.Patch(ctx, kube.Copy(job), client.RawPatch(types.MergePatchType, patch))))
}

// ReportInvalid records an event.
func (c *controller) ReportInvalid(ctx context.Context, job client.Object, invalid *workload.InvalidError) error {
	c.warn(ctx, job, cmp.Or(invalid.Reason, "Invalid"), invalid.Error())
	return nil
}

func (c *controller) warn(ctx context.Context, job client.Object, reason, message string) {
	c.warned.warn(ctx, c.env.Events, client.ObjectKeyFromObject(job), map[client.Object]warning{job: {reason, message}})
}

// Forget drops the job's last warning.
func (c *controller) Forget(key engine.Key) { c.warned.forget(key) }
