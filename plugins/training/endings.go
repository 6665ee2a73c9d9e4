package training

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/engine"
)

// endings keeps each pod from when the watch shows its end until its job's status has it. A pod
// that is deleted in between would otherwise look lost, and run again. A finalizer would
// do the same even while no reconciler runs, but then no job could be deleted without one.
type endings struct {
	mu    sync.Mutex
	byJob map[engine.Key]map[types.UID]*corev1.Pod
}

func newEndings() *endings { return &endings{byJob: map[engine.Key]map[types.UID]*corev1.Pod{}} }

func (e *endings) add(job engine.Key, pod *corev1.Pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byJob[job] == nil {
		e.byJob[job] = map[types.UID]*corev1.Pod{}
	}
	e.byJob[job][pod.UID] = pod
}

func (e *endings) of(job engine.Key) []*corev1.Pod {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.byJob[job]))
}

func (e *endings) forget(job engine.Key, pods []*corev1.Pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pod := range pods {
		delete(e.byJob[job], pod.UID)
	}
	if len(e.byJob[job]) == 0 {
		delete(e.byJob, job)
	}
}
