package plan

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	aimasterapi "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

func setImage(job api.Job, image string) {
	for _, spec := range job.ReplicaSpecs() {
		spec.Template.Spec.Containers[0].Image = image
	}
}

func resize(job api.Job, role api.ReplicaType, size int32) { *job.ReplicaSpecs()[role].Replicas = size }

func TestWhichEditsReplaceThePods(t *testing.T) {
	fixed := func() api.Job { return torchJob(sizes{api.Master: 1, api.Worker: 2}) }
	elastic := func() api.Job {
		job := torchJob(sizes{api.Worker: 2})
		job.Spec.ElasticPolicy = &api.ElasticPolicy{MinReplicas: ptr.To[int32](1), MaxReplicas: ptr.To[int32](4)}
		return job
	}
	dynamic := func() api.Job {
		job := tfJob(sizes{api.PS: 1, api.Worker: 2}, "")
		job.Spec.EnableDynamicWorker = true
		return job
	}
	supervised := func() api.Job {
		job := tfJob(sizes{api.PS: 1, api.Worker: 2}, "")
		job.OwnerReferences = kube.OwnedBy(job, aimasterapi.GroupVersion().WithKind(aimasterapi.Kind))
		return job
	}
	image := func(job api.Job) { setImage(job, "new") }
	priority := func(job api.Job) { job.Policy().SchedulingPolicy = &api.SchedulingPolicy{PriorityClass: "high"} }
	size := func(role api.ReplicaType, n int32) func(api.Job) { return func(job api.Job) { resize(job, role, n) } }
	for name, tc := range map[string]struct {
		job                        api.Job
		edit                       func(api.Job)
		waiting, noHash            bool
		wantReplaced, wantsRestart bool
	}{
		"the image of a waiting job":            {job: fixed(), edit: image, waiting: true, wantReplaced: true},
		"the priority class of a waiting job":   {job: fixed(), edit: priority, waiting: true, wantReplaced: true},
		"an edit that beats the first status":   {job: fixed(), edit: image, waiting: true, noHash: true, wantReplaced: true},
		"the backoffLimit of a waiting job":     {job: fixed(), edit: func(job api.Job) { limit(job, 7) }, waiting: true},
		"the image of a running job":            {job: fixed(), edit: image, wantsRestart: true},
		"a running job that has no hash yet":    {job: fixed(), edit: func(job api.Job) { limit(job, 7) }, noHash: true},
		"more workers":                          {job: fixed(), edit: size(api.Worker, 3), wantReplaced: true},
		"fewer workers":                         {job: fixed(), edit: size(api.Worker, 1), wantReplaced: true},
		"more elastic workers":                  {job: elastic(), edit: size(api.Worker, 3)},
		"fewer elastic workers":                 {job: elastic(), edit: size(api.Worker, 1)},
		"more dynamic workers":                  {job: dynamic(), edit: size(api.Worker, 3)},
		"more servers for dynamic workers":      {job: dynamic(), edit: size(api.PS, 2), wantReplaced: true},
		"more servers, added by the supervisor": {job: supervised(), edit: size(api.PS, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(tc.job)
			status := s.job.State()
			if tc.waiting {
				status.ReplicaStatuses = nil
				for _, pod := range s.pods {
					pod.Spec.NodeName, pod.Status.Phase = "", corev1.PodPending
				}
			}
			if tc.noHash {
				status.SpecHash = ""
			}
			tc.edit(s.job)
			s.job.SetGeneration(2)
			s.settle()
			if replaced := s.made["j-worker-0"] > 1; replaced != tc.wantReplaced || s.plan().EditPending() != tc.wantsRestart ||
				status.Failures+status.Disruptions > 0 || len(s.pods) != int(api.RolesOf(s.job).Size()) {
				t.Errorf("made %v, the edit is pending: %t, and the status is %+v", s.made, s.plan().EditPending(), status)
			}
		})
	}
}

func TestWorkersThatWaitForQuotaDoNotBringAnEditOn(t *testing.T) {
	job := torchJob(sizes{api.Worker: 3})
	job.Spec.ElasticPolicy = &api.ElasticPolicy{MinReplicas: ptr.To[int32](2), MaxReplicas: ptr.To[int32](4)}
	for name, then := range map[string]func(*simulation){
		"one is admitted":       func(s *simulation) { s.gang.AdmittedReplicas = map[string]int32{"worker": 3} },
		"the quota is lifted":   func(s *simulation) { s.gang.Conditions = nil },
		"the minimum loses one": func(s *simulation) { delete(s.pods, "j-worker-1") },
	} {
		s := simulate(job.DeepCopy())
		delete(s.pods, "j-worker-2")
		s.gang.Conditions = []metav1.Condition{{Type: gangapi.ConditionAllPlaced, Status: metav1.ConditionFalse, Reason: string(gangapi.ReasonWaitingForQuota)}}
		setImage(s.job, "new")
		if s.settle(); s.made["j-worker-0"] != 1 || len(s.pods) != 2 || !s.plan().EditPending() {
			t.Fatalf("after the edit, made %v", s.made)
		}
		then(s)
		if s.settle(); s.made["j-worker-0"] != 2 || s.plan().EditPending() {
			t.Errorf("once %s, made %v", name, s.made)
		}
	}
}

// Whatever is edited or lost, and whenever the reconciler dies, pods of two specs never exist together.
func TestPodsNeverHaveTwoSpecs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := simulate(torchJob(sizes{api.Master: 1, api.Worker: 2}))
		for step := range rapid.IntRange(1, 30).Draw(t, "steps") {
			switch rapid.SampledFrom([]string{"image", "size", "loss", "pass", "pass"}).Draw(t, "step") {
			case "image":
				setImage(s.job, itoa(int32(step%3)))
			case "size":
				resize(s.job, api.Worker, rapid.Int32Range(1, 4).Draw(t, "workers"))
			case "loss":
				delete(s.pods, rapid.SampledFrom([]string{"j-master-0", "j-worker-0"}).Draw(t, "pod"))
			default:
				s.pass(rapid.IntRange(0, 6).Draw(t, "writes"))
			}
			seen := map[string]bool{}
			for _, pod := range s.pods {
				main := pod.Spec.Containers[0]
				size := main.Env[slices.IndexFunc(main.Env, func(v corev1.EnvVar) bool { return v.Name == "WORLD_SIZE" })]
				seen[main.Image+" of "+size.Value] = true
			}
			if len(seen) > 1 {
				t.Fatalf("pods of %v exist together", seen)
			}
		}
		if s.settle(); len(s.pods) != int(api.RolesOf(s.job).Size()) || s.job.State().Failures > 0 {
			t.Fatalf("%d pods, and the status is %+v", len(s.pods), s.job.State())
		}
	})
}

// If a new Kubernetes library encoded templates differently, every stored job would look edited.
func TestSpecHashIsStable(t *testing.T) {
	if got, want := SpecHash(torchJob(sizes{api.Master: 1, api.Worker: 2})), "82b578a40ce311b5"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAWaitingJobsOldPodsAreNoMembersOfItsGang(t *testing.T) {
	for name, tc := range map[string]struct {
		node string
		want int
	}{
		"pods that wait are left out":       {want: 0},
		"pods that hold nodes stay members": {node: "node", want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(torchJob(sizes{api.Master: 1, api.Worker: 2}))
			for _, pod := range s.pods {
				pod.Spec.NodeName, pod.Status.Phase = tc.node, corev1.PodPending
			}
			resize(s.job, api.Worker, 1)
			s.job.SetGeneration(2)
			members := func() (count int) {
				for _, group := range s.plan().Describe(Settings{}).PodGangs()[0].Spec.PodGroups {
					count += len(group.PodReferences)
				}
				return count
			}
			if got := members(); got != tc.want {
				t.Errorf("the gang names %d pods while the old ones exist, want %d", got, tc.want)
			}
			if clear(s.pods); members() != 2 {
				t.Errorf("the gang names %d pods once they are gone, want 2", members())
			}
		})
	}
}
