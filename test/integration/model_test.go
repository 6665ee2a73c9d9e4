package integration

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/test/harness"
)

var modelSeeds = flag.Uint64("model-seeds", 3, "how many random lives TestRandomLives plays") //nolint:gochecknoglobals // a flag

const modelRounds = 8

// model is what the user has last asked of the set "s": tenPods with a at minimum 2.
type model struct {
	*world
	random *rand.Rand
	agent  *harness.Process
	surge  bool

	// sizes holds each set replica's a and g.
	sizes   []struct{ a, g int }
	version int
	// least is the smallest that each size has been in this round, and lost how many pods were taken away in it.
	least []struct{ a, g int }
	lost  int
	// touched holds parts of the hostnames that the round has given a reason to replace.
	touched []string
}

// Each round makes up to three changes without waiting in between, so that they overlap.
func TestRandomLives(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{world: onDemand(t), random: rand.New(rand.NewPCG(seed, 0)), version: 1, surge: seed%2 == 1}
			m.begin()
			history := m.recordHistory()
			for range modelRounds {
				before := m.pods("s")
				m.least, m.lost, m.touched = slices.Clone(m.sizes), 0, nil
				for range 1 + m.random.IntN(3) {
					m.change()
				}
				m.sweep()
				now := m.serves(m.wantedPods())
				m.must(m.keptAvailability(history.take()))
				m.must(same("replaced without cause", slices.DeleteFunc(replaced(before, now), func(host string) bool {
					return slices.ContainsFunc(m.touched, func(part string) bool { return strings.Contains(host, part) })
				}), nil))
			}
			m.must(m.agent.Complaints())
		})
	}
}

func (m *model) begin() {
	m.world.agent = true
	m.restartAgent()
	m.Cleanup(func() { m.must(m.agent.Stop()) })
	m.addNodes(4)
	set := shareNodes(m.tenPods(false))
	a := &set.Spec.Template.Clique("a").Spec
	a.Replicas, *a.MinAvailable = 3, 2
	if m.surge {
		one := intstr.FromInt32(1)
		set.Spec.UpdateStrategy = &api.UpdateStrategy{RollingUpdate: &api.RollingUpdate{MaxSurge: &one}}
	}
	m.create(set)
	m.sizes = append(m.sizes, struct{ a, g int }{3, 2})
	m.serves(m.wantedPods())
}

func (m *model) restartAgent() {
	if m.agent != nil {
		m.agent.Kill()
		m.must(m.agent.Complaints())
	}
	var err error
	m.agent, err = m.startAgent("--leader-elect=false")
	m.must(err)
}

func (m *model) wantedPods() (pods int) {
	for _, size := range m.sizes {
		pods += size.a + 4*size.g
	}
	return pods
}

func (m *model) change() {
	// Only replicas that were there when the round began have children for certain.
	replica := m.random.IntN(len(m.least))
	switch m.random.IntN(8) {
	case 0, 1:
		m.version++
		roles := [][]string{{"a"}, {"b"}, {"a", "c"}}[m.random.IntN(3)]
		for _, role := range roles {
			m.touched = append(m.touched, map[string]string{"a": "-a-", "b": "-g-", "c": "-g-"}[role])
		}
		m.Logf("release %d of %v", m.version, roles)
		m.release(m.version, roles...)
	case 2:
		m.resize(&api.PodClique{}, fmt.Sprintf("s-%d-a", replica), &m.sizes[replica].a, &m.least[replica].a, m.random.IntN(5))
	case 3:
		m.resize(&api.PodCliqueScalingGroup{}, fmt.Sprintf("s-%d-g", replica), &m.sizes[replica].g, &m.least[replica].g, m.random.IntN(4))
	case 4:
		m.toggleSecondReplica()
	case 5:
		pods := m.pods("s")
		if hosts := slices.Sorted(maps.Keys(pods)); len(hosts) > 0 {
			victim := pods[hosts[m.random.IntN(len(hosts))]]
			m.Logf("lose %s", victim.Spec.Hostname)
			m.lost, m.touched = m.lost+1, append(m.touched, victim.Spec.Hostname)
			m.lose(victim)
		}
	case 6:
		m.loseNode()
	case 7:
		m.Log("kill the agent")
		m.restartAgent()
	}
}

func (m *model) resize(kind client.Object, name string, size, least *int, to int) {
	m.Logf("scale %s to %d", name, to)
	if to < *size {
		m.touched = append(m.touched, name+"-")
	}
	*size, *least = to, min(*least, to)
	m.scale(kind, name, to)
}

func (m *model) toggleSecondReplica() {
	if len(m.sizes) == 1 {
		m.sizes = append(m.sizes, struct{ a, g int }{3, 2})
		m.Log("scale the set to 2")
		m.scale(&api.PodCliqueSet{}, "s", 2)
		return
	}
	m.sizes, m.least, m.touched = m.sizes[:1], m.least[:1], append(m.touched, "s-1-")
	m.Log("scale the set to 1")
	m.scale(&api.PodCliqueSet{}, "s", 1)
	// Were it scaled back before the agent looked, the replica would rightly keep its sizes.
	m.eventually("the replica is gone", func() error { return same("its pods", hostsWith(m.pods("s"), "s-1-"), nil) })
}

func (m *model) loseNode() {
	i := len(m.nodes) - 1 - m.random.IntN(4)
	name := m.nodes[i]
	m.Logf("lose node %s", name)
	m.must(m.Client.Delete(m.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	m.nodes = slices.Insert(slices.Delete(m.nodes, i, i+1), 0, name)
	m.addNodes(1)
}

// sweep does at once what the pod garbage collector would do a minute later, to the pods of nodes that are gone.
func (m *model) sweep() {
	lostNodes := m.nodes[:len(m.nodes)-4]
	m.eventually("every pod is on a node that exists", func() error {
		var pods corev1.PodList
		m.list(&pods, client.MatchingLabels(kube.JobLabels("s")))
		var errs []error
		for _, pod := range kube.Pointers(pods.Items) {
			if slices.Contains(lostNodes, cmp.Or(pod.Spec.NodeName, pod.Annotations[gangapi.AnnotationPromisedNode])) {
				m.lost, m.touched = m.lost+1, append(m.touched, pod.Spec.Hostname)
				errs = append(errs, errors.New(pod.Name+" was stranded"), m.Client.Delete(m.Context(), pod, client.GracePeriodSeconds(0)))
			}
			errs = append(errs, want(pod.Name+" has a node", pod.Spec.NodeName != "", true))
		}
		return errors.Join(errs...)
	})
}

// keptAvailability checks that no role fell below its minimum but for what was
// taken from it, or by one where it has nothing to spare and may not surge.
func (m *model) keptAvailability(moments []moment) error {
	floor := func(size, minimum int) int {
		if size <= minimum && !m.surge {
			return size - 1 - m.lost
		}
		return min(size, minimum) - m.lost
	}
	var errs []error
	for replica, size := range m.least {
		a := lowest(moments, func(at moment) int { return at.ready(fmt.Sprintf("s-%d-a", replica)) })
		g := lowest(moments, func(at moment) int { return at.wholeCopies(fmt.Sprintf("s-%d-g", replica), 1) })
		if a < floor(size.a, 2) || g < floor(size.g, 1) {
			errs = append(errs, fmt.Errorf("replica %d, never smaller than %+v and with %d pods lost, fell to %d of a and %d of g", replica, size, m.lost, a, g))
		}
	}
	return errors.Join(errs...)
}
