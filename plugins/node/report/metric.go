package report

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/state"
	"github.com/kubectl-grove/grove/plugins/node/usage"
	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

const (
	nodeEvery = time.Second
	// roundEvery can be long because CPU time is a counter: an average loses nothing between readings.
	roundEvery = 10 * time.Second
)

// Metric samples the node, and reports in its NodeMetric.
type Metric struct {
	options  state.Options
	informer *state.Informer
	resource dynamic.ResourceInterface
	recorder *usage.Recorder
	targets  targets
	// These are the sampler's alone.
	lastSample, lastRound, lastReport time.Time
	// unread is why each host application could not be read in the last round.
	unread map[string]string

	due watcher.Signal
	// statusDue tells a report from a mere look at whether the object exists.
	statusDue atomic.Bool
}

// NewMetric registers a reporter with the informer, which was made with these options.
func NewMetric(o state.Options, informer *state.Informer) (*Metric, error) {
	r := &Metric{
		options: o, informer: informer, due: watcher.NewSignal(), recorder: usage.NewRecorder(o.Clock.Now()),
		resource: o.Client.Resource(api.GroupVersion().WithResource(api.ResourceMetric)),
	}
	const name = "metric reporter"
	return r, errors.Join(
		informer.OnPods(name, func(_ context.Context, s state.Snapshot) { r.targets.set(s) }),
		informer.OnNodeSLO(name, func(ctx context.Context, _ api.NodeSLOSpec, s state.Snapshot) {
			r.targets.set(s)
			_, refused := applicationTargets(s)
			for _, err := range refused {
				o.Log.WarnContext(ctx, "not measuring a host application of the NodeSLO", "error", err.Error())
			}
		}),
		// The object is made at once, so that its spec can be edited ahead of the first report.
		informer.OnNodeMetadata(name, func(context.Context, *corev1.Node, state.Snapshot) { r.due.Send() }),
	)
}

// Run samples and reports until ctx ends. The first report comes one interval after the first sample.
func (r *Metric) Run(ctx context.Context) {
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		whenDue(ctx, r.options.Clock, r.due, 10*time.Second, func(limited context.Context) error {
			err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return r.write(limited) })
			r.options.Faults.Record(ctx, "write the NodeMetric", err)
			return err
		})
	})

	ticker := r.options.Clock.NewTicker(nodeEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
			r.sample(ctx)
		}
	}
}

func (r *Metric) sample(ctx context.Context) {
	targets, known := r.targets.get()
	if !known {
		return
	}
	began := r.options.Clock.Now()
	node, err := r.options.Host.Load()
	now := r.options.Clock.Now()
	r.options.Faults.Record(ctx, "measure the node", err)
	if err != nil || !timely(r.lastSample, began, now) {
		return
	}
	r.lastSample = now
	collection := r.informer.NodeMetricSpec().Collection()
	r.recorder.AddNode(now, node, collection)

	// A tick that is a moment early must not put things off until the next.
	elapsed := func(since time.Time, period time.Duration) bool { return now.Sub(since) > period-nodeEvery/2 }
	if elapsed(r.lastRound, roundEvery) {
		r.lastRound = now
		r.recorder.AddRound(now, r.measure(ctx, node, targets), collection)
	}
	if r.lastReport.IsZero() {
		r.lastReport = now
	} else if elapsed(r.lastReport, collection.ReportEvery) {
		r.lastReport = now
		r.statusDue.Store(true)
		r.due.Send()
	}
}

// timely reports whether a reading's time is known well enough for a rate. On a full node the
// agent is kept waiting, and would else find peaks that never were. The next reading covers for it.
func timely(last, began, ended time.Time) bool {
	span := ended.Sub(last)
	return span >= nodeEvery/2 && ended.Sub(began) <= span/20
}

func (r *Metric) write(ctx context.Context) error {
	node := r.informer.Node()
	if node == nil {
		return nil
	}
	stored, err := r.resource.Get(ctx, node.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored = &unstructured.Unstructured{}
		stored.SetGroupVersionKind(api.GroupVersion().WithKind(api.KindMetric))
		stored.SetName(node.Name)
		stored.SetOwnerReferences(ownedBy(node))
		stored, err = r.resource.Create(ctx, stored, metav1.CreateOptions{})
	}
	if err != nil || !r.statusDue.Load() || kube.Paused(stored) {
		return err
	}
	status := r.recorder.Status(r.options.Clock.Now(), r.informer.NodeMetricSpec().Collection())
	if stored.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status); err != nil {
		return err
	}
	if _, err := r.resource.UpdateStatus(ctx, stored, metav1.UpdateOptions{}); err != nil {
		return err
	}
	r.statusDue.Store(false)
	r.options.Log.DebugContext(ctx, "wrote the NodeMetric", "pods", len(status.Pods))
	return nil
}
