package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// server is an API server of pods, whose answers and timing a test chooses. test/status has the real one.
type server struct {
	client.WithWatch
	pods                []corev1.Pod
	listErr, watchErr   error
	lists, gets, active atomic.Int32
	events              chan watch.Event
}

func (s *server) Scheme() *runtime.Scheme { return scheme.Scheme }

func (s *server) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	s.gets.Add(1)
	return nil
}

func (s *server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	s.lists.Add(1)
	(&corev1.PodList{Items: s.pods}).DeepCopyInto(list.(*corev1.PodList)) //nolint:forcetypeassert // only pods are served
	return s.listErr
}

func (s *server) Watch(ctx context.Context, _ client.ObjectList, _ ...client.ListOption) (watch.Interface, error) {
	if s.watchErr != nil {
		return nil, s.watchErr
	}
	s.active.Add(1)
	w := watch.NewRaceFreeFake()
	go func() {
		defer s.active.Add(-1)
		select {
		case <-ctx.Done():
		case event := <-s.events:
			w.Action(event.Type, event.Object)
			w.Stop()
		}
	}()
	return w, nil
}

func pod(namespace, name, team string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"team": team}, ManagedFields: make([]metav1.ManagedFieldsEntry, 1)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Env: make([]corev1.EnvVar, 1)}}},
	}
}

// inBubble runs a test on a clock that moves only when everything waits.
func inBubble(t *testing.T, test func(*testing.T, *server, *Cache)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{pods: []corev1.Pod{pod("b", "three", "x"), pod("a", "two", "y"), pod("a", "one", "x")}, events: make(chan watch.Event)}
		c := NewCache(s, clock.RealClock{}, Trimmed)
		defer c.Close()
		test(t, s, c)
	})
}

func expect(t *testing.T, r *Reading, want []string, opts ...client.ListOption) {
	t.Helper()
	var list corev1.PodList
	err := r.List(t.Context(), &list, opts...)
	var got []string
	for _, pod := range list.Items {
		if got = append(got, pod.Name); pod.ManagedFields != nil || pod.Spec.Containers[0].Env != nil {
			t.Errorf("pod %s is not trimmed", pod.Name)
		}
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestNarrowerReadsShareAWiderWatch(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		r := c.Read()
		expect(t, r, []string{"one", "two", "three"})
		expect(t, r, []string{"one", "two"}, client.InNamespace("a"))
		expect(t, r, []string{"one", "three"}, client.MatchingLabels{"team": "x"})
		expect(t, r, []string{"two"}, client.MatchingFields{"metadata.name": "two"})
		var got corev1.Pod
		if err := r.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "two"}, &got); err != nil || got.Name != "two" {
			t.Errorf("got pod %q and %v", got.Name, err)
		}
		if s.lists.Load() != 1 || s.gets.Load() != 0 || r.Unwatched() {
			t.Errorf("%d lists and %d gets, want one list", s.lists.Load(), s.gets.Load())
		}
	})
}

func TestANarrowWatchAnswersForNothingWider(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		for i, opts := range [][]client.ListOption{
			{client.InNamespace("a"), client.MatchingLabels{"team": "x"}},
			{client.InNamespace("a"), client.MatchingLabels{"team": "y"}},
			{client.InNamespace("a")},
			{},
			{client.MatchingFields{"spec.nodeName": "n1"}},
		} {
			if err := c.Read().List(t.Context(), &corev1.PodList{}, opts...); err != nil || int(s.lists.Load()) != i+1 {
				t.Errorf("%v: %d lists and %v, want a list of its own", opts, s.lists.Load(), err)
			}
		}
		if synctest.Wait(); s.active.Load() != 2 {
			t.Errorf("%d watches, want only the widest and the one by node", s.active.Load())
		}
	})
}

func TestWaitReturnsAtAChangeAndNotBefore(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		r, began := c.Read(), time.Now()
		expect(t, r, []string{"one", "two", "three"})
		unchanged := s.pods[1].DeepCopy()
		unchanged.ResourceVersion, unchanged.ManagedFields = "2", nil
		time.AfterFunc(time.Minute, func() { s.events <- watch.Event{Type: watch.Modified, Object: unchanged} })
		time.AfterFunc(time.Hour, func() { s.events <- watch.Event{Type: watch.Deleted, Object: &s.pods[0]} })
		if r.Wait(t.Context(), nil); time.Since(began) != time.Hour {
			t.Errorf("returned after %s, want an hour", time.Since(began))
		}
		expect(t, c.Read(), []string{"one", "two"})
		if time.Sleep(time.Minute); s.lists.Load() != 1 || s.active.Load() != 1 {
			t.Errorf("%d lists and %d watches; a watch that ends is to be resumed", s.lists.Load(), s.active.Load())
		}
	})
}

func TestAnOutageKeepsTheDataAndEndsPromptly(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		down := errors.New("connection refused")
		s.watchErr = down
		expect(t, c.Read(), []string{"one", "two", "three"})
		synctest.Wait()
		s.listErr, s.pods = down, s.pods[:1]
		time.Sleep(time.Hour)
		synctest.Wait()
		if expect(t, c.Read(), []string{"one", "two", "three"}); !errors.Is(c.Outage(), down) {
			t.Errorf("the outage is %v", c.Outage())
		}
		s.listErr, s.watchErr = nil, nil
		time.Sleep(outagePause)
		synctest.Wait()
		if expect(t, c.Read(), []string{"three"}); c.Outage() != nil {
			t.Errorf("the outage lasts: %v", c.Outage())
		}
	})
}

func TestRefusalsAreNoOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
		s.watchErr = forbidden
		expect(t, c.Read(), []string{"one", "two", "three"})
		for _, step := range []struct {
			listErr error
			is      func(error) bool
		}{
			{nil, func(err error) bool { return err == nil }},
			{forbidden, apierrors.IsForbidden},
			{apierrors.NewNotFound(corev1.Resource("pods"), ""), meta.IsNoMatchError},
			{nil, func(err error) bool { return err == nil }},
		} {
			synctest.Wait()
			s.listErr = step.listErr
			time.Sleep(refusalPause)
			synctest.Wait()
			if err := c.Read().List(t.Context(), &corev1.PodList{}); !step.is(err) || c.Outage() != nil {
				t.Errorf("when the server says %v: got %v, and the outage %v", step.listErr, err, c.Outage())
			}
		}
	})
}

func TestWatchesAreBoundedAndEndWhenUnread(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		r := c.Read()
		for i := range maxFeeds + 5 {
			if err := r.List(t.Context(), &corev1.PodList{}, client.InNamespace(fmt.Sprint("team-", i))); err != nil {
				t.Fatal(err)
			}
		}
		if synctest.Wait(); s.active.Load() != maxFeeds || !r.Unwatched() {
			t.Errorf("%d watches, want %d", s.active.Load(), maxFeeds)
		}
		time.Sleep(keptFor + time.Second)
		expect(t, c.Read(), []string{"three"}, client.InNamespace("b"))
		if synctest.Wait(); s.active.Load() != 1 {
			t.Errorf("%d watches are left, want 1", s.active.Load())
		}
	})
}

func TestAWholeCacheGivesCompleteCopiesAndWatchesWhatIsGot(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server, c *Cache) {
		c.detail = Whole
		r := c.Read()
		if err := r.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "one"}, &corev1.Pod{}); err != nil || r.Unwatched() || s.active.Load() != 1 {
			t.Errorf("a Get gave %v, and left %d watches", err, s.active.Load())
		}
		for range 2 {
			var list corev1.PodList
			if err := r.List(t.Context(), &list); err != nil {
				t.Fatal(err)
			}
			pod := &list.Items[0]
			if pod.Kind != "Pod" || pod.ManagedFields == nil || pod.Spec.Containers[0].Env == nil || pod.Labels["team"] != "x" {
				t.Errorf("not as the server has it: %v", pod)
			}
			pod.Labels["team"] = "changed by the caller"
		}

		c.Reset()
		s.listErr = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
		if err := r.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "one"}, &corev1.Pod{}); err != nil || s.gets.Load() != 1 {
			t.Errorf("without the right to list, a Get gave %v after asking %d times", err, s.gets.Load())
		}
	})
}
