//go:build unix

package differential

import (
	"math"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func doctoring[T client.Object](change func(T)) func(client.Object) {
	return func(obj client.Object) {
		if typed, ok := obj.(T); ok {
			change(typed)
		}
	}
}

// testDoctored misinforms admission about a small gang and two nodes, to show that each check can fail.
func (c *controlPlane) testDoctored(t *testing.T) {
	cordon := doctoring(func(node *corev1.Node) { node.Spec.Unschedulable = true })
	tests := map[string]struct {
		arrange func(*scenario, *role)
		doctor  func(client.Object)
		want    string
	}{
		"a pin that the scheduler refuses": {
			func(_ *scenario, r *role) { r.pod.Spec.Containers[0] = container("main", 50) },
			doctoring(func(node *corev1.Node) { node.Status.Allocatable[corev1.ResourceCPU] = quantity(100) }),
			"Insufficient cpu",
		},
		"a skew that the pins hide": {
			func(s *scenario, r *role) {
				s.nodes[1].Status.Allocatable[corev1.ResourceCPU] = quantity(0)
				r.pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
					TopologyKey: s.hostKey(), MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: s.peersOf(r),
				}}
			},
			doctoring(func(pod *corev1.Pod) { pod.Spec.TopologySpreadConstraints = nil }),
			"in no order without the pins",
		},
		"a broken pack": {
			func(s *scenario, r *role) { r.pack.Required = s.own("row") },
			doctoring(func(node *corev1.Node) {
				node.Labels[strings.Replace(node.Labels[labelScenario], "nodes", "row", 1)] = "1"
			}),
			"breaks a required pack",
		},
		// Each node has one device and one disk, so every probe must have given back what it took.
		"a refusal of a gang that fits": {
			func(s *scenario, r *role) {
				r.count, r.minimum = 1, 1
				class, _ := s.deviceClass(gpuDriver, "gpu")
				disks := s.newBackend("disks", s.hostKey())
				disks.class.Provisioner = "kubernetes.io/no-provisioner"
				disk := claimOf(disks.class.Name, 1, corev1.ReadWriteOnce)
				for _, node := range s.nodes {
					s.publish(gpuDriver, "gpus", node, resourcev1.Device{Name: "gpu", Attributes: attributes{"type": text("gpu")}})
					s.add(volumeFor(node.Name, disk, disks.key, node))
				}
				s.claimEach(r, asking(exactly("gpu", class.Name, 1)))
				mountEach(r, disk)
			},
			cordon,
			"in every order, but admission said",
		},
	}
	var trials sync.WaitGroup
	seed := uint64(math.MaxUint64)
	for name, tc := range tests {
		s := newScenario(seed)
		seed--
		s.addNode()
		s.addNode()
		s.addGang(2)
		tc.arrange(s, s.members()[0])
		trials.Go(func() {
			result, err := (&trial{scenario: s, controlPlane: c, doctor: tc.doctor}).run(t.Context())
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("%s: got %q and %v, want an error with %q", name, result, err, tc.want)
			}
		})
	}
	trials.Wait()
}

// testPinUnderMinDomains has the scheduler confirm the one limit that the pins impose.
func (c *controlPlane) testPinUnderMinDomains(t *testing.T) {
	s := newScenario(math.MaxUint32)
	s.addNode()
	s.addNode()
	s.addGang(3)
	r := s.members()[0]
	r.pod.Spec.Containers[0] = container("main", 0)
	r.pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		TopologyKey: s.hostKey(), MaxSkew: 1, MinDomains: new(int32(2)), WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: r.pod.Labels},
	}}
	if result, err := (&trial{scenario: s, controlPlane: c}).run(t.Context()); result != needsNoPins || err != nil {
		t.Errorf("got %q and %v, want %q", result, err, needsNoPins)
	}
}
