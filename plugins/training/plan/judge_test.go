package plan

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

func TestFateOf(t *testing.T) {
	at := time.Unix(100, 0)
	evicted := func(since time.Duration) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(at.Add(since))}}
		}
	}
	because := func(reason, message string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Status.Reason, pod.Status.Message = reason, message }
	}
	for name, tc := range map[string]struct {
		code   int32
		change func(*corev1.Pod)
		want   Fate
	}{
		"evicted after its success":  {0, evicted(time.Second), Completed},
		"evicted after its crash":    {1, evicted(time.Second), Crashed},
		"exited with 0 when told to": {0, evicted(-time.Second), Interrupted},
		"in the very same second":    {0, evicted(0), Interrupted},
		"deleted, as the kubelet leaves it": {0, func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.NewTime(at.Add(time.Second))), ptr.To[int64](0)
		}, Interrupted},
		"short of memory on a node":  {137, because("Evicted", "The node was low on resource: memory."), Interrupted},
		"over its own storage limit": {137, because("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."), Crashed},
		"turned away by the kubelet": {1, because("OutOfnvidia.com/gpu", ""), Interrupted},
		"over its own deadline":      {137, because("DeadlineExceeded", ""), Crashed},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Status: exited("main", tc.code, at)}
			if tc.change(pod); FateOf(pod) != tc.want {
				t.Errorf("got %d, want %d", FateOf(pod), tc.want)
			}
		})
	}
}

func TestTheFirstEndDecides(t *testing.T) {
	type exit struct {
		pod  string
		code int32
	}
	led := func() api.Job { return tfJob(sizes{api.Chief: 1, api.Worker: 1}, api.RestartNever) }
	dynamic := func(policy string) api.Job {
		job := tfJob(sizes{api.Worker: 2}, api.RestartNever)
		job.Spec.EnableDynamicWorker, job.Spec.SuccessPolicy = true, policy
		return job
	}
	bounded := func(seconds int64) api.Job {
		job := led()
		job.Policy().ActiveDeadlineSeconds = &seconds
		return job
	}
	for name, tc := range map[string]struct {
		job   api.Job
		exits []exit
		want  api.ConditionType
	}{
		"a crash after the success":           {led(), []exit{{"j-chief-0", 0}, {"j-worker-0", 1}}, api.Succeeded},
		"a crash before it":                   {led(), []exit{{"j-worker-0", 1}, {"j-chief-0", 0}}, api.Failed},
		"a success within the deadline":       {bounded(1), []exit{{"j-chief-0", 0}}, api.Succeeded},
		"a success after it":                  {bounded(1), []exit{{"j-worker-0", 0}, {"j-chief-0", 0}}, api.Failed},
		"a dynamic worker's crash":            {dynamic(""), []exit{{"j-worker-1", 1}}, api.Running},
		"the same with a backoffLimit of 0":   {limit(dynamic(""), 0), []exit{{"j-worker-1", 1}}, api.Failed},
		"and of 1":                            {limit(dynamic(""), 1), []exit{{"j-worker-1", 1}}, api.Running},
		"the others decide for a lost first":  {dynamic(""), []exit{{"j-worker-0", 1}, {"j-worker-1", 0}}, api.Succeeded},
		"unless all workers had to succeed":   {dynamic(api.SuccessAllWorkers), []exit{{"j-worker-0", 1}, {"j-worker-1", 0}}, api.Failed},
		"no worker is left to make a success": {dynamic(""), []exit{{"j-worker-0", 1}, {"j-worker-1", 1}}, api.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(tc.job)
			for _, e := range tc.exits {
				s.exit(e.pod, e.code)
			}
			s.now = s.now.Add(time.Hour)
			if s.settle(); s.state() != tc.want {
				t.Errorf("got %+v, want %s", s.job.State().Conditions, tc.want)
			}
		})
	}
}

func TestAGangRestartGoesByTheCause(t *testing.T) {
	for name, tc := range map[string]struct {
		cause                 func(*simulation)
		failures, disruptions int32
	}{
		"a pod is killed": {func(s *simulation) { s.exit("j-worker-1", 137) }, 1, 0},
		"in the same second": {func(s *simulation) {
			s.exit("j-worker-1", 137)
			s.now = s.now.Add(-time.Second)
		}, 1, 0},
		"a pod vanishes": {func(s *simulation) { delete(s.pods, "j-worker-1") }, 0, 1},
		"a pod is slow to stop": {func(s *simulation) {
			s.pods["j-worker-1"].Status = exited("tensorflow", 143, s.now.Add(time.Minute))
			s.pods["j-worker-1"].Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(s.now)}}
		}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			job := tfJob(sizes{api.Chief: 1, api.Worker: 2}, api.RestartExitCode)
			job.Annotations = map[string]string{api.AnnotationGangRestart: "on"}
			s := simulate(job)
			tc.cause(s)
			// By themselves these would end the job.
			s.exit("j-chief-0", 1)
			s.exit("j-worker-0", 1)
			s.now = s.now.Add(time.Hour)
			s.settle()
			if want := map[string]int{"j-chief-0": 2, "j-worker-0": 2, "j-worker-1": 2}; !maps.Equal(s.made, want) || s.state() != api.Running ||
				job.Status.Failures != tc.failures || job.Status.Disruptions != tc.disruptions {
				t.Errorf("made %v, and the status is %+v", s.made, job.Status)
			}
		})
	}
}

func TestAPodThatAlwaysFailsIsReplacedEverMoreSlowly(t *testing.T) {
	s := simulate(tfJob(sizes{api.Worker: 1}, api.RestartOnFailure))
	var lives []time.Duration
	for range 10 {
		born := s.now
		s.exit("j-worker-0", 1)
		for s.settle(); s.pods["j-worker-0"].Status.Phase == corev1.PodFailed; s.settle() {
			p := s.plan()
			p.Doomed()
			s.now = p.Recheck
		}
		lives = append(lives, s.now.Sub(born)/time.Second)
	}
	if want := []time.Duration{1, 1, 1, 2, 4, 8, 16, 32, 60, 60}; !slices.Equal(lives, want) {
		t.Errorf("got lives of %d seconds, want %d", lives, want)
	}
}

func TestTTLIsHeldWhileSuspended(t *testing.T) {
	s := simulate(tfJob(sizes{api.Worker: 1}, ""))
	s.job.Policy().TTLSecondsAfterFinished = ptr.To[int32](60)
	s.exit("j-worker-0", 0)
	if s.settle(); !s.plan().ExpiresAt().Equal(s.now.Add(time.Minute)) {
		t.Errorf("got %s, want a minute after %s", s.plan().ExpiresAt(), s.now)
	}
	if s.job.Policy().Suspend = true; !s.plan().ExpiresAt().IsZero() {
		t.Errorf("a suspended job expires at %s", s.plan().ExpiresAt())
	}
}

// Whenever the reconciler dies, each failure and each loss is counted once, and no finished replica runs again.
func TestCountsSurviveCrashes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		job := tfJob(sizes{api.Chief: 1, api.Worker: 4}, api.RestartOnFailure)
		whole := rapid.Bool().Draw(t, "whole")
		if whole {
			job.Annotations = map[string]string{api.AnnotationGangRestart: "on"}
		}
		s := simulate(job)
		var failures, disruptions int32
		finished := map[string]int{}
		for range rapid.IntRange(1, 12).Draw(t, "events") {
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(s.made))).Draw(t, "pod")
			switch event := rapid.SampledFrom([]string{"succeeds", "fails", "restarts", "vanishes", "suspension"}).Draw(t, "event"); {
			case finished[name] > 0:
				delete(s.pods, name)
			case event == "succeeds" && name != "j-chief-0":
				s.exit(name, 0)
				finished[name] = s.made[name]
			case event == "fails":
				s.exit(name, 1)
				failures++
			case event == "restarts":
				status := &s.pods[name].Status
				status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{RestartCount: 1})
				failures++
			case event == "vanishes":
				delete(s.pods, name)
				disruptions++
			case event == "suspension":
				job.Spec.RunPolicy.Suspend = true
				s.pass(rapid.IntRange(1, 3).Draw(t, "writes"))
				job.Spec.RunPolicy.Suspend = false
				disruptions++
			}
			s.now = s.now.Add(time.Hour)
			for _, writes := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 6).Draw(t, "crashes") {
				s.pass(writes)
			}
			s.settle()

			if status := job.Status; status.Failures != failures || status.Disruptions != disruptions || !status.Conditions.Is(api.Running) || len(status.Replacing) > 0 {
				t.Fatalf("got %+v, want it running with %d failures and %d disruptions", status, failures, disruptions)
			}
			for name, made := range s.made {
				if finished[name] > 0 && made != finished[name] {
					t.Fatalf("%s has run again", name)
				}
				if finished[name] == 0 && (s.pods[name].Status.Phase != corev1.PodRunning || (whole && made != s.made["j-chief-0"])) {
					t.Fatalf("%s is %s, and the pods were made %v times", name, s.pods[name].Status.Phase, s.made)
				}
			}
		}
	})
}

func TestIndexes(t *testing.T) {
	for text, want := range map[string]string{"": "", "0-3,7,8": "0-3,7-8", "x,-1,2-1,4": "4", "9998-2000000000": "9998-9999"} {
		if got := parseIndexes(text).String(); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		set := indexes(rapid.MapOf(rapid.Int32Range(0, 40), rapid.Just(true)).Draw(t, "set"))
		if back := parseIndexes(set.String()); !maps.Equal(back, set) {
			t.Fatalf("%v came back as %v", set, back)
		}
	})
}
