package engine

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// passing is a resource whose CRD comes and goes.
type passing struct {
	metadata.ResourceInterface
	mu        sync.Mutex
	events    *watch.RaceFreeFakeWatcher
	selectors map[string]bool
}

func (p *passing) IsWatchListSemanticsUnSupported() bool { return true }

func (p *passing) serve(events *watch.RaceFreeFakeWatcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = events
}

func (p *passing) Watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.selectors[opts.LabelSelector] = true
	if p.events == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, "")
	}
	return p.events, nil
}

func (p *passing) List(ctx context.Context, opts metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	_, err := p.Watch(ctx, opts)
	return &metav1.PartialObjectMetadataList{}, err
}

func TestATriggerFollowsAResourceThatComesAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := newEngine(false)
		// queued lets a minute pass, and empties the queue.
		queued := func() (names []string) {
			<-time.After(time.Minute)
			synctest.Wait()
			for next, ok := e.queue.take(0, 1); ok; next, ok = e.queue.take(0, 1) {
				names = append(names, next.key.Name)
				e.queue.finish(next, outcome{})
			}
			return names
		}
		resource := &passing{selectors: map[string]bool{}}
		go e.follow(t.Context(), resource, Source{Selector: "ours"}, []listener{{Trigger: Trigger{
			Keys: func(_ context.Context, obj client.Object) []Key {
				return []Key{{Name: obj.GetLabels()["owner"] + obj.GetAnnotations()["data"]}}
			},
			Started: func(context.Context) []Key { return []Key{{Name: "all"}} },
		}}})
		ownedBy := func(owner string) *metav1.PartialObjectMetadata {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
				Name: "child", Labels: map[string]string{"owner": owner}, Annotations: map[string]string{"data": "secret"},
			}}
		}

		for range 2 {
			expect(t, nil, queued())
			events := watch.NewRaceFreeFake()
			resource.serve(events)
			expect(t, []string{"all"}, queued())
			events.Add(ownedBy("a"))
			expect(t, []string{"a"}, queued())
			events.Modify(ownedBy("b"))
			expect(t, []string{"a", "b"}, queued())
			events.Delete(ownedBy("b"))
			expect(t, []string{"b"}, queued())
			resource.serve(nil)
			events.Stop()
		}
		expect(t, map[string]bool{"ours": true}, resource.selectors)
	})
}
