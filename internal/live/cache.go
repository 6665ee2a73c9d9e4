// Package live reads a cluster through watches, which it starts for whatever is
// listed and stops when nobody has asked for a while.
package live

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// maxFeeds bounds the open watches. Further lists go straight to the API server.
	maxFeeds = 64
	// keptFor is how long a watch outlives its last read.
	keptFor = 5 * time.Minute
)

// Detail says how much of an object a cache keeps, and whose it is once read.
type Detail int

const (
	// Trimmed is for drawing. Objects lack their bulky fields, and those that are listed are shared.
	Trimmed Detail = iota
	// Whole is for printing objects. Every read gives complete copies, and even a Get starts a watch.
	Whole
)

// Cache holds the watches. None is wider than a list that was asked for, so it needs no rights beyond the reader's own.
type Cache struct {
	client client.WithWatch
	clock  clock.Clock
	detail Detail

	// mu guards the feeds' state too.
	mu     sync.Mutex
	feeds  map[string]*feed
	closed bool
	// news is closed and replaced when any feed changes.
	news chan struct{}
}

// NewCache starts no watch yet.
func NewCache(c client.WithWatch, clk clock.Clock, detail Detail) *Cache {
	return &Cache{client: c, clock: clk, detail: detail, feeds: map[string]*feed{}, news: make(chan struct{})}
}

// Close stops all watches.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Reset()
}

// Reset forgets everything, so that the next reads list afresh.
func (c *Cache) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(func(*feed) bool { return true })
}

// Outage returns why a watch that once worked is behind, or nil. Reads meanwhile get what it last saw.
func (c *Cache) Outage() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(c.feeds)) {
		if f := c.feeds[key]; f.objects != nil && f.err != nil {
			return f.err
		}
	}
	return nil
}

// The methods below need the lock.

func (c *Cache) drop(unwanted func(*feed) bool) {
	for key, f := range c.feeds {
		if unwanted(f) {
			f.stop()
			delete(c.feeds, key)
			if f.objects == nil {
				// Somebody may be waiting for the first list.
				f.err = context.Canceled
			}
			c.announce(f)
		}
	}
}

func (c *Cache) announce(f *feed) {
	f.version++
	f.sorted = nil
	close(c.news)
	c.news = make(chan struct{})
}

// covering returns the widest feed that has the answer.
func (c *Cache) covering(q query) *feed {
	var widest *feed
	for _, f := range c.feeds {
		if f.objects != nil && f.covers(q) && (widest == nil || f.covers(widest.query)) {
			widest = f
		}
	}
	return widest
}

// feedFor returns nil if no more watches may be started.
func (c *Cache) feedFor(ctx context.Context, q query, list client.ObjectList) *feed {
	now := c.clock.Now()
	f := c.covering(q)
	if f == nil {
		f = c.feeds[q.key()]
	}
	if f != nil {
		f.lastRead = now
	}
	c.drop(func(f *feed) bool { return now.Sub(f.lastRead) > keptFor })
	if f != nil || c.closed || len(c.feeds) >= maxFeeds {
		return f
	}
	// The watch outlives the read that starts it.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	f = &feed{query: q, cache: c, blank: blankLike(list), stop: stop, lastRead: now}
	c.feeds[q.key()] = f
	go f.run(ctx)
	return f
}
