package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// restarting has a router, and two replicas of a leader, two workers and two caches of which it needs one.
func restarting(t rapid.TB, setting string) *simulation {
	return simulate(t, []api.GroupTemplate{{
		Name: "g", CliqueNames: []string{"l", "w", "c"}, Replicas: ptr.To[int32](2), Annotations: map[string]string{"grove.io/gang-restart": setting},
	}}, clique("router", 1, 1, ""), clique("l", 1, 1, ""), clique("w", 2, 2, ""), clique("c", 2, 1, ""))
}

func (s *simulation) restartContainer(host string) {
	s.pod(host).Status.ContainerStatuses = []corev1.ContainerStatus{{
		RestartCount: 1, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.now)}},
	}}
}

// Wherever the reconciler dies, the replica restarts whole, once, and alone.
func TestAGroupsReplicaRestartsTogether(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := restarting(t, "on")
		host := rapid.SampledFrom([]string{"s-0-g-1-l-0", "s-0-g-1-w-1"}).Draw(t, "pod")
		switch rapid.SampledFrom([]string{"deleted", "failed", "restarted"}).Draw(t, "how") {
		case "deleted":
			s.remove(host)
		case "failed":
			s.end(host, corev1.PodFailed)
		default:
			s.restartContainer(host)
		}
		for _, deletions := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 4).Draw(t, "crashes") {
			s.pass(deletions)
		}
		s.after(24 * time.Hour)
		s.ranTwice("s-0-g-1-l-0", "s-0-g-1-w-0", "s-0-g-1-w-1", "s-0-g-1-c-0", "s-0-g-1-c-1")
	})
}

func TestWhatIsReplacedAlone(t *testing.T) {
	for name, tc := range map[string]struct{ setting, lost string }{
		"a member of a group that does not ask": {"off", "s-0-g-0-w-0"},
		"a pod above the minimum":               {"on", "s-0-g-0-c-0"},
		"a pod outside the group":               {"on", "s-0-router-0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := restarting(t, tc.setting)
			s.remove(tc.lost)
			s.settle()
			s.ranTwice(tc.lost)
		})
	}
}

func TestAReplicaThatKeepsCrashingRestartsEverMoreSlowly(t *testing.T) {
	s := restarting(t, "on")
	var lives []time.Duration
	for n := range 4 {
		born := s.now
		s.restartContainer(fmt.Sprint("s-0-g-0-w-", n%2))
		if recheck := s.settle().Summaries[0].Recheck; !recheck.IsZero() {
			s.after(recheck.Sub(s.now))
		}
		lives = append(lives, s.now.Sub(born)/time.Second)
	}
	if want := []time.Duration{0, 5, 10, 20}; !slices.Equal(lives, want) || s.made["s-0-g-0-l-0"] != 5 {
		t.Errorf("got lives of %d seconds, want %d; made %v", lives, want, s.made)
	}
}

func TestOnlyRestartsThatComeTogetherAddUp(t *testing.T) {
	const day = 24 * time.Hour
	replica := []string{"s-0-g-0-l-0", "s-0-g-0-w-0", "s-0-g-0-w-1", "s-0-g-0-c-0", "s-0-g-0-c-1"}
	restart := func(s *simulation) { s.restartContainer("s-0-g-0-c-1") }
	for name, tc := range map[string]struct {
		apart, noticedAfter time.Duration
		second              func(*simulation)
		again               []string
	}{
		"a day apart":              {day, 0, restart, nil},
		"a loss a day later":       {day, 0, func(s *simulation) { s.remove("s-0-g-0-c-1") }, []string{"s-0-g-0-c-1"}},
		"a minute apart":           {time.Minute, 0, restart, replica},
		"however late it is found": {time.Minute, day, restart, replica},
		"one with no pod to spare": {day, day, func(s *simulation) { s.restartContainer("s-0-g-0-w-0") }, replica},
	} {
		t.Run(name, func(t *testing.T) {
			s := restarting(t, "on")
			s.restartContainer("s-0-g-0-c-0")
			s.after(tc.apart)
			tc.second(s)
			s.now = s.now.Add(tc.noticedAfter)
			s.settle()
			s.ranTwice(tc.again...)
		})
	}
}
