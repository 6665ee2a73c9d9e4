package plan

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

// exitBesideSidecar ends only the main container.
func (s *simulation) exitBesideSidecar(name string, code int32) {
	s.exit(name, code)
	status := &s.pods[name].Status
	status.Phase = corev1.PodRunning
	status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: "sidecar", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
}

// stops gives each pod that is to be stopped the time that it has left.
func (s *simulation) stops() map[string]time.Duration {
	left := map[string]time.Duration{}
	for _, stop := range s.plan().Stops() {
		left[stop.Pod.Name] = stop.Pod.CreationTimestamp.Add(time.Duration(stop.Seconds) * time.Second).Sub(s.now)
	}
	return left
}

func TestTheMainContainerDecides(t *testing.T) {
	type stops = map[string]time.Duration
	for name, tc := range map[string]struct {
		policy api.RestartPolicy
		pod    string
		code   int32
		state  api.ConditionType
		made   int
		stops  stops
	}{
		"the chief succeeds":          {api.RestartOnFailure, "j-chief-0", 0, api.Succeeded, 1, stops{"j-chief-0": WindDown}},
		"a worker succeeds":           {api.RestartNever, "j-worker-0", 0, api.Running, 1, stops{"j-worker-0": WindDown}},
		"a worker fails for good":     {api.RestartNever, "j-worker-0", 1, api.Failed, 1, stops{"j-worker-0": 0}},
		"a worker is killed":          {api.RestartExitCode, "j-worker-0", 137, api.Running, 2, nil},
		"the kubelet will retry it":   {api.RestartOnFailure, "j-worker-0", 1, api.Running, 1, nil},
		"the kubelet will restart it": {api.RestartAlways, "j-chief-0", 0, api.Running, 1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(tfJob(sizes{api.Chief: 1, api.Worker: 1}, tc.policy))
			s.exitBesideSidecar(tc.pod, tc.code)
			s.settle()
			if s.state() != tc.state || s.made[tc.pod] != tc.made || s.pods[tc.pod] == nil || s.job.State().Failures > 1 || !maps.Equal(s.stops(), tc.stops) {
				t.Errorf("made %v, stops %v, and the status is %+v", s.made, s.stops(), s.job.State())
			}
		})
	}
}

func TestWhatIsStoppedAfterASuccess(t *testing.T) {
	s := simulate(tfJob(sizes{api.Chief: 1, api.PS: 1, api.Worker: 3, api.Evaluator: 1}, api.RestartOnFailure))
	s.exit("j-chief-0", 0)
	s.settle()
	if got := s.stops(); !maps.Equal(got, map[string]time.Duration{"j-ps-0": WindDown}) {
		t.Errorf("got %v, want only the parameter server stopped", got)
	}

	// The kubelet would restart the one for ever, and the other's sidecar would never end.
	s.crash("j-worker-0")
	s.exitBesideSidecar("j-worker-1", 0)
	if got := slices.Sorted(maps.Keys(s.stops())); !slices.Equal(got, []string{"j-ps-0", "j-worker-0", "j-worker-1"}) {
		t.Errorf("got %v, want those that are no longer at work too", got)
	}
	if s.job.Policy().CleanPodPolicy = api.CleanNone; len(s.stops()) > 0 {
		t.Errorf("cleanPodPolicy None stops %v", s.stops())
	}
}

// The sidecar may be uploading the model.
func TestCleaningAfterASuccessWaitsForASidecar(t *testing.T) {
	for policy, stays := range map[api.CleanPodPolicy]bool{api.CleanRunning: true, api.CleanAll: false} {
		t.Run(string(policy), func(t *testing.T) {
			s := simulate(tfJob(sizes{api.Chief: 1, api.Worker: 1}, api.RestartNever))
			s.job.Policy().CleanPodPolicy = policy
			s.exitBesideSidecar("j-chief-0", 0)
			if s.settle(); len(s.pods) != 1 || !maps.Equal(s.stops(), map[string]time.Duration{"j-chief-0": WindDown}) {
				t.Fatalf("%d pods are left, and the stops are %v; want the chief alone, winding down", len(s.pods), s.stops())
			}
			s.exit("j-chief-0", 0)
			if s.settle(); (len(s.pods) == 1) != stays {
				t.Errorf("%d pods are left once the sidecar has ended", len(s.pods))
			}
		})
	}
}

func TestTheActiveDeadlineBoundsWorkAfterASuccess(t *testing.T) {
	job := tfJob(sizes{api.Chief: 1, api.Worker: 1}, api.RestartNever)
	job.Policy().ActiveDeadlineSeconds = ptr.To[int64](3601)
	s := simulate(job)
	s.exit("j-chief-0", 0)
	if s.settle(); !maps.Equal(s.stops(), map[string]time.Duration{"j-worker-0": time.Hour}) {
		t.Errorf("got %v, want the worker stopped at the job's deadline", s.stops())
	}
}
