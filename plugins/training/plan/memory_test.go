package plan

import (
	"maps"
	"testing"
	"time"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

func TestAJobThatOutgrowsItsMemoryOnlyGetsNoNewPods(t *testing.T) {
	for name, tc := range map[string]struct {
		then func(*simulation)
		want api.ConditionType
	}{
		"it runs on":        {func(*simulation) {}, api.Running},
		"it succeeds":       {func(s *simulation) { s.exit("j-worker-0", 0) }, api.Succeeded},
		"it fails":          {func(s *simulation) { s.exit("j-worker-1", 1) }, api.Failed},
		"it is out of time": {func(s *simulation) { s.now = s.now.Add(time.Hour) }, api.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			job := tfJob(sizes{api.PS: 2, api.Worker: 2}, api.RestartNever)
			job.Policy().ActiveDeadlineSeconds = new(int64(60))
			s := simulate(job)
			pods := maps.Clone(s.pods)
			job.Spec.TFReplicaSpecs, s.noMemory = specs(api.TensorFlow(), sizes{api.PS: 1, api.Worker: 50}, api.RestartNever), "too little is left"
			job.Generation++
			if s.settle(); !maps.Equal(pods, s.pods) || LacksMemory(job.State()) != s.noMemory {
				t.Fatalf("it has %d pods, and the status %+v", len(s.pods), job.State())
			}
			tc.then(s)
			if s.settle(); s.state() != tc.want || len(s.made) != len(pods) {
				t.Fatalf("made %v, and got %+v", s.made, job.State())
			}

			s.noMemory = ""
			if s.settle(); tc.want == api.Running && len(s.pods) != 51 {
				t.Errorf("once it fits it has %d pods", len(s.pods))
			}
		})
	}
}
