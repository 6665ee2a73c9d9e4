package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

type sizes map[api.ReplicaType]int32

func specs(f api.Framework, counts sizes, policy api.RestartPolicy) map[api.ReplicaType]api.ReplicaSpec {
	specs := map[api.ReplicaType]api.ReplicaSpec{}
	for kind, count := range counts {
		specs[kind] = api.ReplicaSpec{Replicas: &count, RestartPolicy: policy, Template: corev1.PodTemplateSpec{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: f.Container, Image: "i"}, {Name: "sidecar", Image: "i"}}},
		}}
	}
	return specs
}

func jobMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "n", Name: "j", UID: "job", Generation: 1}
}

func tfJob(counts sizes, policy api.RestartPolicy) *api.TFJob {
	return &api.TFJob{ObjectMeta: jobMeta(), Spec: api.TFJobSpec{TFReplicaSpecs: specs(api.TensorFlow(), counts, policy)}}
}

func torchJob(counts sizes) *api.PyTorchJob {
	return &api.PyTorchJob{ObjectMeta: jobMeta(), Spec: api.PyTorchJobSpec{PyTorchReplicaSpecs: specs(api.PyTorch(), counts, "")}}
}

// simulation is a job, its pods and a clock. Every pod gets a node and runs at once.
type simulation struct {
	job  api.Job
	pods map[string]*corev1.Pod
	now  time.Time
	// made counts the pods of each name.
	made map[string]int
	// gang is the status of the job's PodGang.
	gang gangapi.PodGangStatus
	// noMemory is why the agent has refused the job its memory.
	noMemory string
}

func simulate(job api.Job) *simulation {
	s := &simulation{job: job, pods: map[string]*corev1.Pod{}, made: map[string]int{}, now: time.Unix(1_000_000, 0)}
	s.gang.WholeSince = &metav1.Time{}
	s.settle()
	return s
}

func (s *simulation) plan() *Plan {
	observed := Observe(s.job, Labelled{Pods: slices.Collect(maps.Values(s.pods))})
	observed.Gangs["j"] = &gangapi.PodGang{Status: s.gang}
	observed.NoMemory = s.noMemory
	return New(s.job, observed, s.now)
}

// pass is the reconciler's, which dies after so many writes. It reports whether there was any to make.
func (s *simulation) pass(writes int) (wrote bool) {
	p := s.plan()
	write := func(do func()) {
		if wrote, writes = true, writes-1; writes >= 0 {
			do()
		}
	}
	if !p.Unrecorded {
		for _, pod := range p.PodsToDelete() {
			write(func() { delete(s.pods, pod.Name) })
		}
		for _, pod := range missingPods(p, Settings{}) {
			write(func() { s.start(pod) })
		}
	}
	if !equality.Semantic.DeepEqual(p.Status, *s.job.State()) {
		write(func() { *s.job.State() = p.Status })
	}
	return wrote
}

func (s *simulation) settle() {
	for passes := 0; s.pass(1000); passes++ {
		if passes > 20 {
			panic("the plan does not settle")
		}
	}
}

func (s *simulation) start(pod *corev1.Pod) {
	s.made[pod.Name]++
	pod.UID, pod.CreationTimestamp = types.UID(fmt.Sprint(pod.Name, "#", s.made[pod.Name])), metav1.NewTime(s.now)
	pod.Spec.NodeName, pod.Status.Phase = "node", corev1.PodRunning
	s.pods[pod.Name] = pod
}

// exit ends a pod a second from now.
func (s *simulation) exit(name string, code int32) {
	s.now = s.now.Add(time.Second)
	s.pods[name].Status = exited(s.job.Framework().Container, code, s.now)
}

func exited(container string, code int32, at time.Time) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{
		Name: container, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.NewTime(at)}},
	}}}
	if code == 0 {
		status.Phase = corev1.PodSucceeded
	}
	return status
}

func (s *simulation) state() api.ConditionType {
	return s.job.State().Conditions[len(s.job.State().Conditions)-1].Type
}

func limit(job api.Job, n int32) api.Job {
	job.Policy().BackoffLimit = ptr.To(n)
	return job
}

func missingPods(p *Plan, settings Settings) (pods []*corev1.Pod) {
	for _, gang := range p.Describe(settings).Gangs {
		for _, set := range gang.PodSets {
			for _, slot := range set.Missing {
				pods = append(pods, set.NewPod(slot))
			}
		}
	}
	return pods
}
