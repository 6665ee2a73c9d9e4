package gang

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	testclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// silentServer stores releases, of which no watch tells. It loses the first of the pod that is named.
type silentServer struct {
	client.Client
	mu       sync.Mutex
	loses    string
	released []string
}

func (*silentServer) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func (s *silentServer) Patch(_ context.Context, pod client.Object, _ client.Patch, _ ...client.PatchOption) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod.GetName() == s.loses {
		s.loses = ""
		return errors.New("connection refused")
	}
	s.released = append(s.released, pod.GetName())
	return nil
}

// The engine stops waiting for a release's events after a while, and an informer that lists again hands them on in any order.
// A second release to another node would be refused, and the gang rolled back.
func TestAPodIsReleasedOnceHoweverLateItsEventComes(t *testing.T) {
	for name, loses := range map[string]string{"after a whole release": "", "after half of one": "b"} {
		t.Run(name, func(t *testing.T) {
			server, now := &silentServer{loses: loses}, time.Now()
			r := newReconciler(engine.Env{
				Client: server, Clock: testclock.NewFakeClock(now), Metrics: prometheus.NewRegistry(), Wake: func(string, engine.Key) {},
			})
			r.events.add(&corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "n"}, Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}},
			}, false)
			group := api.PodGroup{Name: "main", MinReplicas: 2}
			for _, name := range []string{"a", "b"} {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}}
				podspec.AddGate(&pod.Spec)
				r.events.add(pod, false)
				group.PodReferences = append(group.PodReferences, api.NamespacedName{Namespace: "team", Name: name})
			}
			gang := &api.PodGang{
				ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "g", CreationTimestamp: metav1.NewTime(now)}, Spec: api.PodGangSpec{PodGroups: []api.PodGroup{group}},
			}
			r.events.add(gang, false)

			for range 3 {
				r.plan(engine.Key{})
				if result, _ := r.reconcileRelease(t.Context(), client.ObjectKeyFromObject(gang)); result.Then != nil {
					result.Then()
				}
			}
			if slices.Sort(server.released); !slices.Equal(server.released, []string{"a", "b"}) {
				t.Errorf("it released %v, want each pod once", server.released)
			}
		})
	}
}
