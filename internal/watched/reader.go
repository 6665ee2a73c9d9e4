// Package watched lets code that reads a cluster once follow it instead. A Reader
// turns each distinct read into a watch of exactly that, so it needs no wider
// rights than the read did, and answers the read from memory from then on.
package watched

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// refusalLasts spares the server a request on every change for a kind that it lacks or forbids.
const refusalLasts = 30 * time.Second

// Reader is a client.Reader that answers from watches. It ignores a list's limit.
type Reader struct {
	client  client.WithWatch
	clock   clock.Clock
	changed chan struct{}

	mu    sync.Mutex
	feeds map[query]*entry
}

// query tells one read from another.
type query struct {
	into                      reflect.Type
	kind                      schema.GroupVersionKind
	namespace, labels, fields string
}

type entry struct {
	// open starts the feed once, however many read at the same moment.
	open    func() error
	feed    *feed
	created time.Time
	used    bool
}

// NewReader returns a Reader with no watches yet. Close it to end them.
func NewReader(c client.WithWatch, clock clock.Clock) *Reader {
	return &Reader{client: c, clock: clock, changed: make(chan struct{}, 1), feeds: map[query]*entry{}}
}

// Changed receives when an answer, or Trouble, may differ from the last one.
func (r *Reader) Changed() <-chan struct{} { return r.changed }

func (r *Reader) notify() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Trouble says why the answers are stale, or is nil. The watches recover by themselves.
func (r *Reader) Trouble() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.feeds {
		if err := e.feed.trouble(); err != nil {
			return err
		}
	}
	return nil
}

// Sweep ends the watches that nothing has read since the last Sweep.
func (r *Reader) Sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for q, e := range r.feeds {
		if !e.used {
			e.feed.stop()
			delete(r.feeds, q)
		}
		e.used = false
	}
}

// Close ends all watches.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.feeds {
		e.feed.stop()
	}
	clear(r.feeds)
}

// List returns copies of the matching objects, by namespace and name.
func (r *Reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	kind, err := r.client.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	objects, err := r.read(ctx, kind, list, opts...)
	if err != nil {
		return err
	}
	return meta.SetList(list, objects)
}

// Get returns a copy of one object. A user who may get it but not watch it has it from the server each time.
func (r *Reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	kind, err := r.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	objects, err := r.read(ctx, kind, obj, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name})
	switch {
	case kube.Denied(err):
		return r.client.Get(ctx, key, obj, opts...)
	case err != nil:
		return err
	case len(objects) == 0:
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		return apierrors.NewNotFound(resource.GroupResource(), key.Name)
	}
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(objects[0]).Elem())
	return nil
}

func (r *Reader) read(ctx context.Context, kind schema.GroupVersionKind, into runtime.Object, opts ...client.ListOption) ([]runtime.Object, error) {
	empty, err := r.emptyList(kind, into)
	if err != nil {
		return nil, err
	}
	asked := (&client.ListOptions{}).ApplyOptions(opts)
	raw := asked.AsListOptions()
	q := query{reflect.TypeOf(empty), kind, asked.Namespace, raw.LabelSelector, raw.FieldSelector}

	r.mu.Lock()
	e := r.feeds[q]
	if e == nil {
		f := &feed{reader: r, query: q, empty: empty}
		e = &entry{feed: f, open: sync.OnceValue(func() error { return f.start(ctx) }), created: r.clock.Now()}
		r.feeds[q] = e
	}
	e.used = true
	r.mu.Unlock()

	if err = e.open(); err == nil {
		return e.feed.snapshot(), nil
	}
	if refused := meta.IsNoMatchError(err) || kube.Denied(err); !refused || r.clock.Since(e.created) > refusalLasts {
		r.mu.Lock()
		if r.feeds[q] == e {
			delete(r.feeds, q)
		}
		r.mu.Unlock()
	}
	return nil, err
}

// emptyList makes a list of the kind in the caller's form: typed, unstructured or metadata only.
func (r *Reader) emptyList(kind schema.GroupVersionKind, like runtime.Object) (client.ObjectList, error) {
	kind.Kind += "List"
	var list client.ObjectList
	switch like.(type) {
	case runtime.Unstructured:
		list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		list = &metav1.PartialObjectMetadataList{}
	default:
		typed, err := r.client.Scheme().New(kind)
		if list, _ = typed.(client.ObjectList); list == nil {
			return nil, cmp.Or(err, fmt.Errorf("%s is not a list", kind.Kind))
		}
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	return list, nil
}
