package watched

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// server has the one pod "a", and lets the test play its watches.
type server struct {
	client.WithWatch
	refusal error
	lists   int
	watches []*watch.FakeWatcher
	ended   []<-chan struct{}
}

func (s *server) Scheme() *runtime.Scheme { return scheme.Scheme }

func (s *server) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	return apiutil.GVKForObject(obj, scheme.Scheme)
}

func (s *server) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	obj.SetName("from the server")
	return nil
}

func (s *server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	s.lists++
	if pods, ok := list.(*corev1.PodList); ok {
		pods.Items = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{}}}}
	}
	return s.refusal
}

func (s *server) Watch(ctx context.Context, _ client.ObjectList, _ ...client.ListOption) (watch.Interface, error) {
	stream := watch.NewFake()
	context.AfterFunc(ctx, stream.Stop)
	s.watches, s.ended = append(s.watches, stream), append(s.ended, ctx.Done())
	return stream, nil
}

func TestReadsAreAnsweredFromOneWatchUntilUnused(t *testing.T) {
	s := &server{}
	r := NewReader(s, clock.RealClock{})
	defer r.Close()
	var pods corev1.PodList
	if err := r.List(t.Context(), &pods); err != nil {
		t.Fatal(err)
	}
	pods.Items[0].Labels["changed"] = "by the caller"
	r.Sweep()

	s.watches[0].Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "0"}})
	<-r.Changed()
	if err := r.List(t.Context(), &pods); err != nil || len(pods.Items) != 2 || pods.Items[0].Name != "0" || len(pods.Items[1].Labels) > 0 || s.lists != 1 {
		t.Fatalf("got %v (%v) after %d lists, want 0 and an unchanged a after one", pods.Items, err, s.lists)
	}
	for sweeps, wantEnded := range []bool{false, true} {
		r.Sweep()
		ended := false
		select {
		case <-s.ended[0]:
			ended = true
		default:
		}
		if ended != wantEnded {
			t.Errorf("after %d sweeps without a read: ended is %t", sweeps, ended)
		}
	}
}

func TestGetFallsBackWhereListingIsForbidden(t *testing.T) {
	s := &server{refusal: apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New(`User "u" cannot list resource`))}
	r := NewReader(s, clock.RealClock{})
	defer r.Close()
	for range 2 {
		var pod corev1.Pod
		if err := r.Get(t.Context(), client.ObjectKey{Name: "a"}, &pod); err != nil || pod.Name != "from the server" {
			t.Errorf("got %q, %v", pod.Name, err)
		}
	}
	if s.lists != 1 {
		t.Errorf("the refusal was asked for %d times", s.lists)
	}
}

func TestAPassingFailureIsNotRemembered(t *testing.T) {
	s := &server{refusal: apierrors.NewServiceUnavailable("starting")}
	r := NewReader(s, clock.RealClock{})
	defer r.Close()
	if err := r.Get(t.Context(), client.ObjectKey{Name: "a"}, &corev1.Node{}); !apierrors.IsServiceUnavailable(err) {
		t.Errorf("got %v, want the server's error", err)
	}
	s.refusal = nil
	if err := r.Get(t.Context(), client.ObjectKey{Name: "a"}, &corev1.Node{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
}
