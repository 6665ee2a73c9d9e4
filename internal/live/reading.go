package live

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reading is a client.Reader that remembers what it has read, and so can tell when that has changed.
// The typed objects that it lists from a Trimmed cache share their maps and slices with that,
// and must not be changed.
type Reading struct {
	cache *Cache
	// These are guarded by the cache's lock.
	seen      map[*feed]uint64
	unwatched bool
	waited    time.Duration
}

// Read begins a reading.
func (c *Cache) Read() *Reading {
	return &Reading{cache: c, seen: map[*feed]uint64{}}
}

// List answers from a watch, which it starts if need be. It ignores a limit.
func (r *Reading) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	c := r.cache
	q, err := newQuery(list, c.client.Scheme(), (&client.ListOptions{}).ApplyOptions(opts))
	if err != nil {
		return err
	}
	c.mu.Lock()
	f := c.feedFor(ctx, q, list)
	if f == nil {
		r.unwatched = true
		c.mu.Unlock()
		return c.client.List(ctx, list, opts...)
	}
	c.mu.Unlock()

	objects, err := r.await(ctx, f)
	if err != nil {
		return err
	}
	var items []runtime.Object
	for _, obj := range objects {
		switch {
		case !q.matches(obj):
		case c.detail == Whole, q.form == untyped:
			// Even setting an untyped object's kind would write to a shared map.
			items = append(items, obj.DeepCopyObject())
		default:
			items = append(items, obj)
		}
	}
	return meta.SetList(list, items)
}

// await returns a feed's objects once its first list has ended.
func (r *Reading) await(ctx context.Context, f *feed) ([]client.Object, error) {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for f.objects == nil && f.err == nil {
		news, since := c.news, c.clock.Now()
		c.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-news:
		}
		c.mu.Lock()
		if r.waited += c.clock.Since(since); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	r.note(f)
	if f.objects == nil {
		return nil, f.err
	}
	return f.inOrder(), nil
}

func (r *Reading) note(f *feed) {
	if _, before := r.seen[f]; !before {
		r.seen[f] = f.version
	}
}

// Get answers from a watch that has the object, and otherwise asks the API
// server: the right to get one object is often all that a user has.
func (r *Reading) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	c := r.cache
	q, err := newQuery(obj, c.client.Scheme(), &client.ListOptions{Namespace: key.Namespace})
	if err != nil {
		return err
	}
	if q.name = key.Name; c.detail == Whole {
		if err := r.watchOne(ctx, q); err != nil {
			return err
		}
	}
	var cached client.Object
	c.mu.Lock()
	if f := c.covering(q); f != nil {
		r.note(f)
		cached, f.lastRead = f.objects[key], c.clock.Now()
	}
	r.unwatched = r.unwatched || cached == nil
	c.mu.Unlock()
	if cached == nil {
		return c.client.Get(ctx, key, obj, opts...)
	}
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(cached.DeepCopyObject()).Elem())
	return nil
}

// watchOne starts a watch of one object. If that is refused, or the object is missing, Get asks the API server as ever.
func (r *Reading) watchOne(ctx context.Context, q query) error {
	list, err := q.newList(r.cache.client.Scheme())
	if err != nil {
		return err
	}
	if err = r.List(ctx, list, client.InNamespace(q.namespace), client.MatchingFields{metav1.ObjectNameField: q.name}); refused(err) {
		return nil
	}
	return err
}

// Unwatched reports whether the reading asked the API server for something, whose changes Wait will miss.
func (r *Reading) Unwatched() bool {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	return r.unwatched
}

// Waited is the time that lists have spent waiting for watches to start, added up.
func (r *Reading) Waited() time.Duration {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	return r.waited
}

// Wait returns when something that was read has changed, the timeout fires, or the context ends.
// Its watches count as read meanwhile.
func (r *Reading) Wait(ctx context.Context, timeout <-chan time.Time) {
	c := r.cache
	for {
		changed := false
		c.mu.Lock()
		for f, version := range r.seen {
			changed, f.lastRead = changed || f.version != version, c.clock.Now()
		}
		news := c.news
		c.mu.Unlock()
		if changed {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-timeout:
			return
		case <-news:
		}
	}
}
