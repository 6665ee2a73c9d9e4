package gang

import (
	"reflect"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
)

// events holds the latest version of each object that has changed since the model was last fed.
// The watches add to it, and so never wait for a pass.
type events struct {
	mu     sync.Mutex
	latest map[eventKey]event
}

type eventKey struct {
	kind reflect.Type
	engine.Key
}

type event struct {
	object  client.Object
	deleted bool
}

func (e *events) add(obj client.Object, deleted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.latest == nil {
		e.latest = map[eventKey]event{}
	}
	e.latest[eventKey{reflect.TypeOf(obj), client.ObjectKeyFromObject(obj)}] = event{obj, deleted}
}

func (e *events) take() map[eventKey]event {
	e.mu.Lock()
	defer e.mu.Unlock()
	taken := e.latest
	e.latest = nil
	return taken
}
