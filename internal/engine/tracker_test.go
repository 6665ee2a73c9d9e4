package engine

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func podAt(version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod", UID: "uid", ResourceVersion: version}}
}

// caughtUp asks without waiting.
func caughtUp(t *tracker) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return t.catchUp(ctx)
}

func TestTracker(t *testing.T) {
	terminating := podAt("10")
	terminating.DeletionTimestamp = &metav1.Time{}
	wrote := func(t *tracker) { t.wrote(podAt("10")); t.wrote(podAt("8")) }
	deleted := func(t *tracker) { t.expectDeletion("uid") }
	tests := map[string]struct {
		did  func(*tracker)
		saw  client.Object
		gone bool
		want bool
	}{
		"a write shows":                       {wrote, podAt("10"), false, true},
		"a later version stands for it":       {wrote, podAt("11"), false, true},
		"versions compare as numbers":         {wrote, podAt("9"), false, false},
		"another kind's version says nothing": {wrote, &corev1.Node{ObjectMeta: podAt("11").ObjectMeta}, false, false},
		"a deleted object goes":               {deleted, podAt("10"), true, true},
		"a deleted object terminates":         {deleted, terminating, false, true},
		"a deleted object only changes":       {deleted, podAt("10"), false, false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			tracker := newTracker()
			tc.did(tracker)
			tracker.saw(tc.saw, tc.gone)
			expect(t, tc.want, caughtUp(tracker))
			if !caughtUp(tracker) {
				t.Error("a write that was given up on is waited for again")
			}
		})
	}
}

// store is a cache of one pod, which shows a deletion at once, before any handler hears of it.
type store struct {
	client.Client
	pod     *corev1.Pod
	refusal error
}

func (s *store) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	if s.pod == nil {
		return apierrors.NewNotFound(corev1.Resource("pods"), key.Name)
	}
	obj.SetUID(s.pod.UID)
	return nil
}

func (s *store) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	s.pod = nil
	return s.refusal
}

func TestWhichDeletionsAreWaitedFor(t *testing.T) {
	tests := map[string]struct {
		store  store
		dryRun bool
		want   bool
	}{
		"one whose event has yet to queue its keys": {store: store{pod: podAt("1")}, want: true},
		"none that the cache never showed":          {},
		"none of a predecessor":                     {store: store{pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "next"}}}},
		"none that failed":                          {store: store{pod: podAt("1"), refusal: errors.New("refused")}},
		"none in a dry run":                         {store: store{pod: podAt("1")}, dryRun: true},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			e, _ := newEngine(tc.dryRun)
			if err := (trackedClient{&tc.store, e}).Delete(t.Context(), podAt("1")); !errors.Is(err, tc.store.refusal) {
				t.Fatalf("got %v, want %v", err, tc.store.refusal)
			}
			expect(t, tc.want, !caughtUp(e.tracker))
		})
	}
}
