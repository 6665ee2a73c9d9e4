package integration

import (
	"errors"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

// These change what all namespaces share.
func TestWithAnAgentOfItsOwn(t *testing.T) {
	runInWorlds(t, privateSandbox(t), []worldCase{
		{"the init container fits its namespace", initContainerFits},
		{"namespaces share the agent's memory", namespacesShareMemory},
	})
}

func initContainerFits(w *world) {
	w.failed(w.run("install", "--image-pull-secret=grove-system/agent"), "without its namespace")
	w.grove("install", "--image", agentImage, "--image-pull-secret=agent")
	w.grove("install")
	var agent appsv1.Deployment
	w.must(w.Client.Get(w.Context(), client.ObjectKey{Namespace: kube.SystemNamespace, Name: install.AgentName}, &agent))
	w.must(same("the agent's secrets", agent.Spec.Template.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "agent"}}))

	edit(w, "default", func(account *corev1.ServiceAccount) {
		account.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "team"}}
	})
	w.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "least"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
		Type: corev1.LimitTypeContainer, Min: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
	}}}})
	w.addNodes(2)
	w.leadingAgent()
	job := w.torchJob(replicaSizes{training.Master: 1, training.Worker: 1}, "")
	eachTemplate(job, func(template *corev1.PodTemplateSpec) { template.Spec.HostNetwork = true })
	w.succeeded(w.runAs(w.Kubeconfig, w.toYAML(job), "job", "create", "--dry-run=server", "-f", "-"))
	w.create(job)
	var master, worker corev1.Pod
	w.eventually("both pods exist", func() error { return errors.Join(w.tryGet("j-master-0", &master), w.tryGet("j-worker-0", &worker)) })
	waiter := waiterOfPod(&worker)
	w.must(errors.Join(
		same("the worker's secrets", worker.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "team"}, {Name: "agent"}}),
		same("the master's", master.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "team"}}),
		want("the worker's DNS", worker.Spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet),
		want("the waiter's CPU", waiter.Resources.Requests.Cpu().String(), "250m"),
		want("the waiter has a seccomp profile", waiter.SecurityContext.SeccompProfile != nil, false),
	))
}

// setOfMemory has about that estimate, by the length of an argument.
func (w *world) setOfMemory(name string, mebibytes float64) *api.PodCliqueSet {
	set := newSet(name, w.clique("a", int32(2*mebibytes), 1, 0))
	lengthen := func(length int) *api.PodCliqueSet {
		set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Args = []string{strings.Repeat("x", length)}
		return set
	}
	return lengthen(sort.Search(1<<19, func(length int) bool {
		l, err := plan.NewLayout(lengthen(length), plan.Observe(set, plan.Labelled{}), time.Time{})
		return err != nil || float64(l.Memory()) > mebibytes*(1<<20)
	}))
}

// namespacesShareMemory fills the account rather than the agent: under a quota of no pods, large jobs have only their estimates.
func namespacesShareMemory(w *world) {
	w.grove("install", "--image", agentImage)
	agent := w.leadingAgent()
	accepted := func(team *world, name string) { team.setSays(name, api.ConditionValid, metav1.ConditionTrue, "Valid") }
	var teams []*world
	for _, mebibytes := range []float64{505, 105, 23, 5.4} {
		team := newWorld(w.T, w.cluster)
		team.agent, teams = true, append(teams, team)
		team.limitTo(corev1.ResourcePods, "0")
		team.create(team.setOfMemory("first", mebibytes))
		accepted(team, "first")
	}
	greedy := teams[0]
	torch := greedy.torchJob(replicaSizes{training.Worker: 1}, "")
	greedy.create(greedy.setOfMemory("second", 300), torch)
	waits := func() {
		greedy.setSays("second", api.ConditionValid, metav1.ConditionFalse, workload.ReasonWaitingForMemory, "needs about 30")
		for _, job := range []string{"second", "j"} {
			greedy.eventually("job why tells", func() error { return contains(greedy.run("job", "why", job).stdout, "share of the agent's memory") })
		}
	}
	waits()

	// A fifth of the 1.6 MiB that is left holds neither this pod nor this job. The job's reservation then covers both.
	w.addNodes(1)
	early := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "early", Labels: kube.JobLabels("j")}, Spec: w.podSpec(0)}
	early.Spec.Tolerations = append(early.Spec.Tolerations, slices.Repeat([]corev1.Toleration{{Key: "a", Operator: corev1.TolerationOpExists}}, 5000)...)
	podspec.AddGate(&early.Spec)
	w.create(early)
	// The cache shows pods in order, so it has that one once this job runs.
	w.create(newSet("small", w.clique("a", 1, 1, 0)))
	w.runs("small", 1, 0)
	long := strings.Repeat("x", 400<<10)
	job := w.torchJob(replicaSizes{training.Worker: 1}, "")
	eachTemplate(job, func(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Args = []string{long} })
	w.train(job)
	w.must(want("the length of the argument", len(get[corev1.Pod](w, "j-worker-0").Spec.Containers[0].Args[0]), len(long)))
	w.must(want("the clipped pod was read again", get[corev1.Pod](w, "early").Annotations["grove.io/reread"] != "", true))

	// The next agent meets the jobs in any order, and takes nothing back.
	w.must(agent.Stop())
	w.leadingAgent()
	w.must(w.Client.Delete(w.Context(), w.pods("small")["small-0-a-0"]))
	w.runs("small", 1, 0)
	waits()
	for _, team := range teams {
		accepted(team, "first")
	}

	w.must(w.Client.Delete(w.Context(), get[api.PodCliqueSet](greedy, "first")))
	accepted(greedy, "second")
	greedy.jobSays(torch, gangapi.ReasonOverQuota)
}
