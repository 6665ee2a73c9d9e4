// Package state is the node-state informer: what one node is and runs, from the
// API server, its kubelet and its own files. Ask it, or have it call back.
//
//	informer := state.New(options)
//	err := informer.OnPods("example", func(ctx context.Context, s state.Snapshot) { ... })
//	informer.Run(ctx)
//
// Every method may be called from any goroutine, and every getter returns a copy.
package state

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/cgroup"
	"github.com/kubectl-grove/grove/plugins/node/host"
	"github.com/kubectl-grove/grove/plugins/node/kubelet"
	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

// Options is everything that an Informer touches.
type Options struct {
	watcher.Cluster
	NodeName string
	Kubelet  *kubelet.Client
	Host     host.Host
	Cgroups  *cgroup.Tree
	Clock    clock.WithTicker
	// TaskIDs fills in Pod.TaskIDs, for which the process must be in the host's PID namespace.
	TaskIDs bool
	// VolumeNames lets VolumeName answer, for which all claims of the cluster are watched.
	VolumeNames bool
}

// Informer follows one node.
type Informer struct {
	options Options

	node   watcher.Watch[corev1.Node]
	slo    watcher.Watch[api.NodeSLO]
	metric watcher.Watch[api.NodeMetric]
	claims watcher.Watch[claim]

	onSLO      topic[api.NodeSLOSpec]
	onPods     topic[struct{}]
	onTopology topic[*topology.NodeResourceTopology]
	onMetadata topic[*corev1.Node]
	podsDue    watcher.Signal

	// What mu guards is replaced, and never changed in place.
	mu         sync.RWMutex
	pods       []Pod
	podsListed bool
	layout     cgroup.Layout
	machine    host.Machine
	topology   *topology.NodeResourceTopology
}

// claim is all that is kept of a PersistentVolumeClaim.
type claim struct {
	Spec struct {
		VolumeName string `json:"volumeName"`
	} `json:"spec"`
}

// New returns an informer that knows nothing until it is run.
func New(o Options) *Informer {
	i := &Informer{options: o, podsDue: watcher.NewSignal()}
	i.onSLO.due, i.onPods.due, i.onTopology.due, i.onMetadata.due = watcher.NewSignal(), watcher.NewSignal(), watcher.NewSignal(), watcher.NewSignal()
	i.node = watcher.Watch[corev1.Node]{Cluster: o.Cluster, Resource: corev1.SchemeGroupVersion.WithResource("nodes"), Name: o.NodeName, Changed: i.nodeChanged}
	i.slo = watcher.Watch[api.NodeSLO]{Cluster: o.Cluster, Resource: api.GroupVersion().WithResource(api.ResourceSLO), Name: o.NodeName, Changed: i.sloChanged}
	i.metric = watcher.Watch[api.NodeMetric]{Cluster: o.Cluster, Resource: api.GroupVersion().WithResource(api.ResourceMetric), Name: o.NodeName, Drop: "status"}
	i.claims = watcher.Watch[claim]{Cluster: o.Cluster, Resource: corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")}
	return i
}

func (i *Informer) nodeChanged(before, after *corev1.Node) {
	if before == nil || after == nil || before.UID != after.UID {
		i.podsDue.Send()
		i.onMetadata.due.Send()
	} else if !maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) {
		i.onMetadata.due.Send()
	}
}

func (i *Informer) sloChanged(before, after *api.NodeSLO) {
	if before == nil || after == nil || !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		i.onSLO.due.Send()
	}
}

// Run follows the node until ctx ends, and returns once no callback is running. None is called before HasSynced.
func (i *Informer) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	tasks := []func(context.Context){i.node.Run, i.slo.Run, i.metric.Run, i.poll}
	if i.options.VolumeNames {
		tasks = append(tasks, i.claims.Run)
	}
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	if i.AwaitSync(ctx) == nil {
		i.startCallbacks(ctx, &running)
	}
}

// HasSynced reports whether the Node exists, the kubelet has given a list of pods,
// even an empty one, and every watch has listed. There need be no topology yet.
func (i *Informer) HasSynced() bool {
	i.mu.RLock()
	listed := i.podsListed
	i.mu.RUnlock()
	return listed && i.node.Get("", i.options.NodeName) != nil && i.slo.Synced() && i.metric.Synced() && (!i.options.VolumeNames || i.claims.Synced())
}

// AwaitSync returns nil once HasSynced, or else the error of ctx.
func (i *Informer) AwaitSync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) { return i.HasSynced(), nil })
}

// Node is nil while there is none.
func (i *Informer) Node() *corev1.Node { return i.node.Get("", i.options.NodeName).DeepCopy() }

// Pods is the kubelet's last list, by namespace and name.
func (i *Informer) Pods() []Pod {
	i.mu.RLock()
	pods := slices.Clone(i.pods)
	i.mu.RUnlock()
	for n, pod := range pods {
		pods[n] = pod.clone()
	}
	return pods
}

// NodeSLO has its spec merged over the defaults. It is nil while there is none.
func (i *Informer) NodeSLO() *api.NodeSLO {
	slo := i.slo.Get("", i.options.NodeName).DeepCopy()
	if slo != nil {
		slo.Spec = slo.Spec.WithDefaults()
	}
	return slo
}

// NodeMetricSpec is merged over the defaults, and is the defaults while there is no NodeMetric.
func (i *Informer) NodeMetricSpec() api.NodeMetricSpec {
	var spec api.NodeMetricSpec
	if metric := i.metric.Get("", i.options.NodeName); metric != nil {
		spec = metric.Spec
	}
	return spec.WithDefaults()
}

// Topology is the last that could be worked out. It is nil before that, and while there is no Node.
func (i *Informer) Topology() *topology.NodeResourceTopology {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.topology.DeepCopy()
}

// NUMANodes are those from which the topology was worked out.
func (i *Informer) NUMANodes() []host.NUMANode {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return slices.Clone(i.machine.NUMANodes)
}

// VolumeName is the volume that a claim is bound to, or empty. It needs Options.VolumeNames.
func (i *Informer) VolumeName(namespace, name string) string {
	if claim := i.claims.Get(namespace, name); claim != nil {
		return claim.Spec.VolumeName
	}
	return ""
}
