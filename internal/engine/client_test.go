package engine

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// obliging accepts every write, and finds every object.
type obliging struct{ client.Client }

func (obliging) Create(context.Context, client.Object, ...client.CreateOption) error { return nil }
func (obliging) Delete(context.Context, client.Object, ...client.DeleteOption) error { return nil }
func (obliging) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

func TestOnlyWritesThatTheCacheWillShowAreAwaited(t *testing.T) {
	plain := metav1.ObjectMeta{UID: "1", ResourceVersion: "7"}
	child := metav1.ObjectMeta{UID: "1", ResourceVersion: "7", Labels: kube.JobLabels("llm")}
	tests := map[string]struct {
		obj     client.Object
		awaited bool
	}{
		"a watched kind":                        {&corev1.Pod{ObjectMeta: plain}, true},
		"a job's child":                         {&corev1.Service{ObjectMeta: child}, true},
		"no child, where only those are cached": {&corev1.Service{ObjectMeta: plain}, false},
		"a kind that nobody watches":            {&corev1.Secret{ObjectMeta: child}, false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			ended, end := context.WithCancel(t.Context())
			end()
			e, _ := newEngine(false)
			e.watched = subscriptionsByKind([]Controller{{Watches: []Watch{{Object: &corev1.Pod{}}, {Object: &corev1.Service{}, ChildrenOnly: true}}}})
			c := trackedClient{obliging{}, e}
			expect(t, nil, c.Create(t.Context(), tc.obj))
			expect(t, tc.awaited, !e.tracker.catchUp(ended))
			expect(t, nil, c.Delete(t.Context(), tc.obj))
			expect(t, tc.awaited, !e.tracker.catchUp(ended))
		})
	}
}
