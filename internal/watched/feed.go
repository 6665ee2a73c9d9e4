package watched

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
	// A watch that ends sooner than this may never have been connected: client-go hides that.
	shortestWatch = time.Second
)

// feed keeps the objects of one query current. An informer would do the same, but
// it retries the first list for ever, and does not tell when it has recovered.
type feed struct {
	reader *Reader
	query  query
	empty  client.ObjectList
	// version is where the next watch starts. Only the goroutine that watches uses it.
	version string

	mu      sync.Mutex
	objects map[client.ObjectKey]client.Object
	err     error
	cancel  context.CancelFunc
}

// start returns once the objects are read and watched, or with the reason why they cannot be.
func (f *feed) start(first context.Context) error {
	// The feed outlives the read that asked for it.
	ctx, cancel := context.WithCancel(context.WithoutCancel(first))
	defer context.AfterFunc(first, cancel)()
	f.mu.Lock()
	f.cancel = cancel
	f.mu.Unlock()
	stream, err := f.connect(ctx, true)
	if err != nil {
		cancel()
		return err
	}
	go f.follow(ctx, stream)
	return nil
}

func (f *feed) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cancel != nil {
		f.cancel()
	}
}

func (f *feed) follow(ctx context.Context, stream watch.Interface) {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		resumable := false
		if stream != nil {
			opened := f.reader.clock.Now()
			if resumable = f.drain(stream); f.reader.clock.Since(opened) >= shortestWatch {
				pause = firstRetry
			} else {
				resumable = false
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-f.reader.clock.After(pause):
		}
		var err error
		stream, err = f.connect(ctx, !resumable)
		f.mu.Lock()
		f.err = err
		f.mu.Unlock()
		f.reader.notify()
	}
}

func (f *feed) connect(ctx context.Context, relist bool) (watch.Interface, error) {
	if relist {
		if err := f.list(ctx); err != nil {
			return nil, err
		}
	}
	return f.reader.client.Watch(ctx, f.newList(), f.options(metav1.ListOptions{ResourceVersion: f.version, AllowWatchBookmarks: true}))
}

func (f *feed) newList() client.ObjectList {
	return f.empty.DeepCopyObject().(client.ObjectList) //nolint:forcetypeassert // a copy has the same type
}

func (f *feed) options(raw metav1.ListOptions) *client.ListOptions {
	raw.LabelSelector, raw.FieldSelector = f.query.labels, f.query.fields
	return &client.ListOptions{Namespace: f.query.namespace, Raw: &raw}
}

func (f *feed) list(ctx context.Context) error {
	list := f.newList()
	if err := f.reader.client.List(ctx, list, f.options(metav1.ListOptions{})); err != nil {
		return err
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return err
	}
	objects := make(map[client.ObjectKey]client.Object, len(items))
	for _, item := range items {
		if obj, ok := item.(client.Object); ok {
			objects[client.ObjectKeyFromObject(obj)] = obj
		}
	}
	f.version = list.GetResourceVersion()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.objects = objects
	return nil
}

// drain applies a watch's events, and reports whether the next watch can go on from the last.
func (f *feed) drain(stream watch.Interface) (resumable bool) {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		obj, ok := event.Object.(client.Object)
		if !ok || event.Type == watch.Error {
			return false
		}
		if f.version = obj.GetResourceVersion(); event.Type == watch.Bookmark {
			continue
		}
		f.mu.Lock()
		if event.Type == watch.Deleted {
			delete(f.objects, client.ObjectKeyFromObject(obj))
		} else {
			f.objects[client.ObjectKeyFromObject(obj)] = obj
		}
		f.mu.Unlock()
		f.reader.notify()
	}
	return true
}

func (f *feed) trouble() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

func (f *feed) snapshot() []runtime.Object {
	f.mu.Lock()
	held := slices.Collect(maps.Values(f.objects))
	f.mu.Unlock()
	slices.SortFunc(held, func(a, b client.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	copies := make([]runtime.Object, len(held))
	for i, obj := range held {
		copies[i] = kube.Copy(obj)
		// Listed and watched objects differ in whether they carry their kind.
		copies[i].GetObjectKind().SetGroupVersionKind(f.query.kind)
	}
	return copies
}
