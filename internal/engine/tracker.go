package engine

import (
	"context"
	"maps"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// tracker knows whether the cache has caught up with our own writes. Without it
// a pass could create a pod twice, or assign a node that the last pass gave away.
type tracker struct {
	mu sync.Mutex
	// written and seen hold the highest resource version of each watched kind.
	written, seen map[reflect.Type]string
	// deleting holds objects that we deleted and the cache still shows as alive.
	deleting map[types.UID]bool
	// advanced is closed, and replaced, when an event arrives.
	advanced chan struct{}
}

func newTracker() *tracker {
	return &tracker{
		written: map[reflect.Type]string{}, seen: map[reflect.Type]string{},
		deleting: map[types.UID]bool{}, advanced: make(chan struct{}),
	}
}

func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return b == "" || (err == nil && order > 0)
}

func (t *tracker) wrote(obj client.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if kind := reflect.TypeOf(obj); newer(obj.GetResourceVersion(), t.written[kind]) {
		t.written[kind] = obj.GetResourceVersion()
	}
}

func (t *tracker) expectDeletion(uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleting[uid] = true
}

func (t *tracker) forgetDeletion(uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.deleting, uid)
	t.advance()
}

// saw is called after the event's keys are queued, so that a run never looks settled in between.
func (t *tracker) saw(obj client.Object, gone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if kind := reflect.TypeOf(obj); newer(obj.GetResourceVersion(), t.seen[kind]) {
		t.seen[kind] = obj.GetResourceVersion()
	}
	if gone || kube.Deleting(obj) {
		delete(t.deleting, obj.GetUID())
	}
	t.advance()
}

func (t *tracker) advance() {
	close(t.advanced)
	t.advanced = make(chan struct{})
}

// catchUp waits until the cache shows every write made so far. If ctx ends
// first it forgets them: an object that came and went while the watch was down never shows.
func (t *tracker) catchUp(ctx context.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	written, deleting := maps.Clone(t.written), maps.Clone(t.deleting)
	for {
		maps.DeleteFunc(written, func(kind reflect.Type, version string) bool { return !newer(version, t.seen[kind]) })
		maps.DeleteFunc(deleting, func(uid types.UID, _ bool) bool { return !t.deleting[uid] })
		if len(written)+len(deleting) == 0 {
			return true
		}
		if ctx.Err() != nil {
			maps.DeleteFunc(t.written, func(kind reflect.Type, version string) bool { return written[kind] == version })
			maps.DeleteFunc(t.deleting, func(uid types.UID, _ bool) bool { return deleting[uid] })
			return false
		}
		advanced := t.advanced
		t.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
}
