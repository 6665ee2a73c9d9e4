package engine

import (
	"context"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// agreeable finds every object alive, and deletes it.
type agreeable struct{ client.Client }

func (agreeable) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

func (agreeable) Delete(context.Context, client.Object, ...client.DeleteOption) error { return nil }

func TestOnlyTheDeletionOfAWatchedKindIsAwaited(t *testing.T) {
	for name, tc := range map[string]struct {
		obj      client.Object
		caughtUp bool
	}{
		"watched":   {&corev1.Pod{}, false},
		"unwatched": {&unstructured.Unstructured{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := newEngine(false)
			e.watched = map[reflect.Type][]subscription{reflect.TypeFor[*corev1.Pod](): {{}}}
			var actions []string
			e.opts.OnChange = func(change Change) { actions = append(actions, change.Action) }
			tc.obj.SetUID("u")
			if err := (trackedClient{agreeable{}, e}).Delete(t.Context(), tc.obj); err != nil {
				t.Fatal(err)
			}
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			expect(t, tc.caughtUp, e.tracker.catchUp(ended))
			expect(t, []string{Deleted}, actions)
		})
	}
}
