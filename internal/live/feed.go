package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Pauses between attempts double from firstPause. Somebody is looking at the screen, so an outage is probed often.
const (
	firstPause   = 250 * time.Millisecond
	outagePause  = 3 * time.Second
	refusalPause = 30 * time.Second
)

// feed lists and watches one query. It stands in for client-go's informer, which
// keeps a refused connection to itself and may take a minute to notice its end.
type feed struct {
	query
	cache *Cache
	blank client.ObjectList
	stop  context.CancelFunc

	// objects is nil until a list has worked, and again after a refusal.
	objects map[client.ObjectKey]client.Object
	sorted  []client.Object
	// err is why objects is nil or behind.
	err      error
	version  uint64
	lastRead time.Time
}

// refused tells the API server's considered answers from an outage.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || meta.IsNoMatchError(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err)
}

func (f *feed) run(ctx context.Context) {
	for pause := firstPause; ; pause *= 2 {
		started := f.cache.clock.Now()
		version, publish, err := f.list(ctx)
		listed := err == nil
		for err == nil {
			version, err = f.watch(ctx, version, publish)
		}
		if ctx.Err() != nil {
			return
		}
		switch {
		case listed && (refused(err) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err)):
			// The next list makes up for it, which also serves a user who may list but not watch.
		default:
			f.fail(err)
		}
		if listed && f.cache.clock.Since(started) > refusalPause {
			pause = firstPause
		}
		if pause = min(pause, refusalPause); !refused(err) {
			pause = min(pause, outagePause)
		} else if meta.IsNoMatchError(err) {
			// Most clusters lack most of the kinds that Grove adopts, and for good.
			pause = refusalPause
		}
		if !f.sleep(ctx, pause) {
			return
		}
	}
}

func (f *feed) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-f.cache.clock.After(d):
		return true
	}
}

// list leaves it to the watch to publish the objects, so that a read which has returned has no request still to come.
func (f *feed) list(ctx context.Context) (version string, publish func(), err error) {
	list := blankLike(f.blank)
	if err := f.cache.client.List(ctx, list, f.options(metav1.ListOptions{})); apierrors.IsNotFound(err) {
		// The CRD has gone since the client discovered it.
		return "", nil, &meta.NoKindMatchError{GroupKind: f.kind.GroupKind(), SearchedVersions: []string{f.kind.Version}}
	} else if err != nil {
		return "", nil, err
	}
	objects := make(map[client.ObjectKey]client.Object, meta.LenList(list))
	// Each item is copied, or the last survivor would keep the whole list in memory.
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok {
			f.prepare(obj)
			objects[client.ObjectKeyFromObject(obj)] = obj
		}
		return nil
	})
	return list.GetResourceVersion(), sync.OnceFunc(func() {
		f.change(func() {
			f.objects, f.err = objects, nil
			// Narrower feeds would hold the same objects a second time.
			f.cache.drop(func(other *feed) bool { return other != f && other.objects != nil && f.covers(other.query) })
		})
	}), err
}

func (f *feed) prepare(obj client.Object) {
	if f.cache.detail == Trimmed {
		trim(obj)
		return
	}
	// Listed and watched objects differ in whether they carry their kind.
	obj.GetObjectKind().SetGroupVersionKind(f.kind)
}

// watch applies events until the server ends the stream, and returns the version to go on from.
func (f *feed) watch(ctx context.Context, version string, opened func()) (string, error) {
	started := f.cache.clock.Now()
	events, err := f.cache.client.Watch(ctx, blankLike(f.blank), f.options(metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true}))
	if opened(); err != nil {
		return "", err
	}
	defer events.Stop()
	defer context.AfterFunc(ctx, events.Stop)()
	for event := range events.ResultChan() {
		obj, ok := event.Object.(client.Object)
		if !ok || event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		version = obj.GetResourceVersion()
		switch key := client.ObjectKeyFromObject(obj); event.Type {
		case watch.Added, watch.Modified:
			// Only this goroutine writes the map, so it may read without the lock.
			if f.prepare(obj); !alike(f.objects[key], obj) {
				f.change(func() { f.objects[key] = obj })
			}
		case watch.Deleted:
			f.change(func() { delete(f.objects, key) })
		}
	}
	// A proxy may end every stream at once.
	f.sleep(ctx, time.Second-f.cache.clock.Since(started))
	return version, ctx.Err()
}

func (f *feed) fail(err error) {
	f.change(func() {
		if f.err = err; refused(err) {
			f.objects = nil
		}
	})
}

func (f *feed) change(apply func()) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	apply()
	f.cache.announce(f)
}

// inOrder needs the lock. Its result is never changed afterwards.
func (f *feed) inOrder() []client.Object {
	if f.sorted == nil {
		keys := slices.SortedFunc(maps.Keys(f.objects), func(a, b client.ObjectKey) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		f.sorted = make([]client.Object, len(keys))
		for i, key := range keys {
			f.sorted[i] = f.objects[key]
		}
	}
	return f.sorted
}
