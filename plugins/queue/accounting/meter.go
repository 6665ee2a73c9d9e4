package accounting

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Meter follows pods and PodGangs, and tells the runs of the members of gangs that a queue has admitted.
// It goes by the gangs and by the statuses of pods, none of which a tenant can write.
// Its zero value is ready, and it is safe for several goroutines.
type Meter struct {
	mu         sync.Mutex
	namespaces map[string]*namespace
	runs       map[types.UID]*metered
}

type metered struct {
	Run
	// pod is set until the run has a queue.
	pod  *corev1.Pod
	gone bool
}

// namespace holds what has yet to be matched. Events of pods and gangs come in any order.
type namespace struct {
	pods  map[types.UID]*metered
	gangs map[types.UID]admittedGang
	// changed says that matching may have a new result.
	changed bool
}

// admittedGang is the last version of a gang that had quota. With over, it has lost that since the last match.
type admittedGang struct {
	*gangapi.PodGang
	over bool
}

// Observe takes a version of a pod or a PodGang, and reports whether Runs should be called.
func (m *Meter) Observe(obj client.Object, deleted bool, now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.runs == nil {
		m.namespaces, m.runs = map[string]*namespace{}, map[types.UID]*metered{}
	}
	ns := m.namespaces[obj.GetNamespace()]
	if ns == nil {
		ns = &namespace{pods: map[types.UID]*metered{}, gangs: map[types.UID]admittedGang{}}
		m.namespaces[obj.GetNamespace()] = ns
	}
	defer m.tidy(obj.GetNamespace())
	switch obj := obj.(type) {
	case *corev1.Pod:
		return obj.Spec.NodeName != "" && m.observePod(ns, obj, deleted, now.Truncate(time.Second))
	case *gangapi.PodGang:
		return ns.observeGang(obj, deleted)
	}
	return false
}

func (m *Meter) tidy(name string) {
	if ns := m.namespaces[name]; len(ns.pods)+len(ns.gangs) == 0 {
		delete(m.namespaces, name)
	}
}

func (m *Meter) observePod(ns *namespace, pod *corev1.Pod, deleted bool, now time.Time) bool {
	run := cmp.Or(m.runs[pod.UID], ns.pods[pod.UID])
	news := run == nil || deleted
	if run == nil {
		run = &metered{Run: Run{Start: boundAt(pod)}, pod: pod}
		if ns.pods[pod.UID] = run; kube.PodFinished(pod) {
			run.End = finishedAt(pod, now)
		}
	}
	if run.gone = deleted; run.Running() && (deleted || kube.PodFinished(pod)) {
		run.End, news = now, true
	}
	if run.pod == nil {
		return news
	}
	if run.pod = pod; deleted && len(ns.gangs) == 0 {
		delete(ns.pods, pod.UID)
	}
	ns.changed = ns.changed || news
	return news && len(ns.gangs) > 0
}

func boundAt(pod *corev1.Pod) time.Time {
	return kube.Latest(kube.BoundAt(pod), pod.CreationTimestamp.Time)
}

// finishedAt is for a pod whose end nobody saw. It has only the node's clock to go by.
func finishedAt(pod *corev1.Pod, now time.Time) time.Time {
	end := boundAt(pod)
	if ready := kube.PodCondition(pod, corev1.PodReady); ready != nil {
		end = kube.Latest(end, ready.LastTransitionTime.Time)
	}
	for _, container := range kube.ContainerStatuses(pod) {
		if ended := container.State.Terminated; ended != nil {
			end = kube.Latest(end, ended.FinishedAt.Time)
		}
	}
	if end.After(now) {
		return now
	}
	return end
}

func (ns *namespace) observeGang(gang *gangapi.PodGang, deleted bool) bool {
	last, known := ns.gangs[gang.UID]
	switch {
	case gang.Status.Queue.Admitted():
		ns.gangs[gang.UID] = admittedGang{gang, deleted}
	case known:
		ns.gangs[gang.UID] = admittedGang{last.PodGang, true}
	default:
		return false
	}
	ns.changed = true
	return true
}

// Runs returns every run that has not been forgotten, in no order.
func (m *Meter) Runs() []Run {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, ns := range m.namespaces {
		if ns.changed {
			m.match(ns)
			m.tidy(name)
		}
	}
	runs := make([]Run, 0, len(m.runs))
	for _, run := range m.runs {
		runs = append(runs, run.Run)
	}
	return runs
}

// match gives pods their queue, which they keep whatever becomes of their labels or their gang.
func (m *Meter) match(ns *namespace) {
	// The label that names a pod's gang would not do, since its author can set it.
	var queues members.Index[*gangapi.QueueStatus]
	for _, gang := range slices.SortedFunc(maps.Values(ns.gangs), comparePrecedence) {
		if queues.AddGang(gang.PodGang, func(int) *gangapi.QueueStatus { return gang.Status.Queue }); gang.over {
			delete(ns.gangs, gang.UID)
		}
	}
	for uid, run := range ns.pods {
		if queue, found := queues.Find(run.pod); found {
			run.Team, run.LocalQueue, run.Requests = Team{queue.ClusterQueue, run.pod.Namespace}, queue.LocalQueue, covered(run.pod, queue)
			run.GPUs, run.pod, m.runs[uid] = podspec.GPUs(run.Requests), nil, run
		}
		if run.pod == nil || run.gone {
			delete(ns.pods, uid)
		}
	}
	ns.changed = false
}

// comparePrecedence gives a pod that several gangs claim to the oldest that still has quota, as admission does.
func comparePrecedence(a, b admittedGang) int {
	switch {
	case a.over == b.over:
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	case a.over:
		return 1
	default:
		return -1
	}
}

// covered returns what a pod requests of the resources for which its gang has a flavor.
func covered(pod *corev1.Pod, queue *gangapi.QueueStatus) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool {
		for _, flavors := range queue.Flavors {
			if flavors[name] != "" {
				return false
			}
		}
		return true
	})
	return requests
}

// Forget drops the runs of deleted pods that ended by that time.
func (m *Meter) Forget(through time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.runs, func(_ types.UID, run *metered) bool { return run.gone && !run.End.After(through) })
}
