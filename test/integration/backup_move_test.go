package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

// TestBackupInASecondCluster shares one more sandbox among all that needs one.
func TestBackupInASecondCluster(t *testing.T) {
	from := withAgent(t)
	second, err := startCluster(t.Context())
	from.must(err)
	t.Cleanup(func() { from.must(second.Stop()) })
	runInWorlds(t, second, []worldCase{{"a restore waits in a cluster without Grove", backupWaitWithoutGrove}})
	to := &world{T: t, cluster: second, ns: from.ns, agent: true}
	to.grove("install", "--image", agentImage)
	agent, err := second.startAgent()
	to.must(err)
	t.Cleanup(func() { to.must(agent.Stop()); to.must(agent.Complaints()) })
	to.awaitAgent()

	t.Run("a namespace with jobs of every kind moves", func(t *testing.T) {
		from, to := *from, *to
		from.T, to.T = t, t
		backupMove(&from, &to)
	})
	for name, move := range map[string]func(from, to *world){
		"claims find their own disks": backupClaimsMove, "what a namespace needs comes along": backupNeedsMove,
	} {
		t.Run(name, func(t *testing.T) {
			from := newWorld(t, suite.cluster)
			move(from, &world{T: t, cluster: second, ns: from.ns})
		})
	}
	runInWorlds(t, second, []worldCase{
		{"a backup of the first release", backupOfTheFirstRelease},
		{"snapshots come back as the same, or not at all", backupSnapshots},
		{"other operators' work does not run again", backupOtherOperatorsWork},
		{"bare-metal hosts are not provisioned again", backupBareMetalHosts},
		{"a machine's disk is not imported again", backupVirtualMachineDisks},
		{"a sidecar is injected once", backupSidecars},
		{"custom resources bring their CRD, and wait for a webhook", backupCustomResources},
		{"an unavailable API group makes a backup incomplete", backupUnavailableGroup},
	})
}

func backupWaitWithoutGrove(w *world) {
	w.backupApply(backupClaim("unserved", ""))
	file := w.backupSaved("--kinds=pvc,sa")
	w.backupSays(0, []string{"restore", file, "-y", "--wait", "--kinds=sa"}, "is ready")
	w.backupSays(1, []string{"restore", file, "-y", "--wait", "--timeout=1s"}, "1 object not ready after 1s")
}

func backupMove(from, to *world) {
	from.addBinding()
	from.addRacks("a/1 a/1 a/1")
	from.backupApply(backupSurroundings)
	set := newSet("s", from.clique("a", 1, 1, 1), from.clique("b", 1, 1, 1))
	set.Spec.Template.TopologyConstraint = from.requires("rack")
	set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"b"}}}
	set.Spec.Template.Cliques[0].Spec.AutoScalingConfig = &api.AutoScalingConfig{MaxReplicas: 9}
	held := from.wholeNodes("held", 1)
	held.Annotations = map[string]string{kube.AnnotationPaused: "ask first"}
	from.create(set, held)
	from.scale(&api.PodClique{}, "s-0-a", 3)
	from.scale(&api.PodCliqueScalingGroup{}, "s-0-g", 3)
	from.scale(&api.PodClique{}, "s-0-g-2-b", 2)
	from.runs("s", 7, 0)
	from.succeeded(from.kubectl("", "patch", "hpa", "s-0-a", "-p", `{"spec":{"behavior":{"scaleDown":{"selectPolicy":"Disabled"}}}}`))
	checkTraining := backupTrain(from)
	file := from.backupSaved()

	// No node has the name of an old one, so a pod that kept its place would never run.
	to.nodes = make([]string, 50)
	to.addRacks("z/9 z/9 z/9")
	to.backupSays(0, []string{"restore", file, "--dry-run=server"}, "podcliquesets.grove.io/s created (server dry run)")
	to.backupSays(0, []string{"restore", file, "--yes"}, "clustertopologybindings.grove.io/"+to.ns+" created", "volume contents are not saved")
	to.runs("s", 7, 0)
	checkTraining(to)
	to.landed("s-", rackLabel, "9")
	to.must(want("the tuned autoscaler", to.backupField("hpa/s-0-a", ".spec.behavior.scaleDown.selectPolicy"), "Disabled"))
	to.must(want("the user's pause", get[api.PodCliqueSet](to, "held").Annotations[kube.AnnotationPaused], "ask first"))
	to.must(want("the pods of the paused set", len(to.pods("held")), 0))
	to.must(want("the diff", to.backupSays(0, []string{"diff", file}).stdout, ""))

	again := to.backupSays(0, []string{"restore", file, "--yes", "--existing=recreate", "-o", "json"})
	var report struct{ Counts map[string]int }
	to.must(json.Unmarshal([]byte(again.stdout), &report))
	to.must(want("a second restore only finds "+fmt.Sprint(report.Counts), len(report.Counts) == 1 && report.Counts["unchanged"] > 0, true))

	// The links are real: the children go with their job.
	to.must(to.Client.Delete(to.Context(), get[api.PodCliqueSet](to, "s")))
	to.eventually("the cliques are collected", func() error {
		var cliques api.PodCliqueList
		to.list(&cliques)
		return want("cliques", len(cliques.Items), 0)
	})
}

// backupTrain leaves a finished TFJob, a PyTorchJob half way and a supervised job. It returns their check in the new cluster.
func backupTrain(from *world) func(to *world) {
	done, half := from.tfJob(replicaSizes{training.Worker: 1}, "Never"), from.torchJob(replicaSizes{training.Master: 1, training.Worker: 2}, "ExitCode")
	done.Name, half.Name = "done", "half"
	finished := from.train(done)
	finished.exit("done-worker-0", 0)
	ended := finished.is(training.Succeeded).CompletionTime

	running := from.train(half)
	running.replaces(running.exit("half-worker-1", 137))
	running.exit("half-worker-0", 0)
	running.startPods(2)
	var before *training.JobStatus
	from.converges("the job has recorded both exits", func() error {
		before = running.status()
		return want("what has finished, and the retries", fmt.Sprint(before.ReplicaStatuses[training.Worker].SucceededIndexes, " ", before.Failures+before.Disruptions), "0 1")
	})

	from.create(from.supervisedJob())
	native := from.superviseToStart()

	return func(to *world) {
		finished.world, running.world, native.world = to, to, to
		running.startPods(2)
		running.counts(before.Failures, before.Disruptions)
		to.must(same("the pods that train on", slices.Sorted(maps.Keys(running.children())), []string{"half-master-0", "half-worker-1"}))

		to.setReady(to.supervisor(nil), true)
		native.startPods(2)
		native.counts(0, 0)
		to.must(want("the native job's owner", metav1.IsControlledBy(get[training.TFJob](to, "j"), to.wrapperIs(training.Running, corev1.PodRunning)), true))

		to.must(same("the finished job's end", finished.is(training.Succeeded).CompletionTime, ended))
		to.must(want("the finished job is paused", kube.Paused(get[training.TFJob](to, "done")), false))
		to.must(want("the finished job's pods", len(finished.children()), 0))
	}
}

func backupCustomResources(w *world) {
	w.backupApply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.test.example},
 spec: {group: test.example, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true,
 subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	w.must(w.AwaitCRDs(w.Context()))
	w.backupApply("{apiVersion: test.example/v1, kind: Widget, metadata: {name: one}, spec: {size: 1}}")
	w.succeeded(w.kubectl("", "patch", "widget/one", "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Done"}}`))

	var failures atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if failures.Add(-1) >= 0 || json.NewDecoder(r.Body).Decode(&review) != nil {
			rw.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(rw).Encode(review)
	}))
	defer server.Close()
	webhook := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.ns},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "widgets.test.example", SideEffects: ptr.To(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: backupWebhookConfig(server),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{"test.example"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
		}},
	}
	w.must(w.Client.Create(w.Context(), webhook))
	w.Cleanup(func() { w.must(w.Client.Delete(context.Background(), webhook)) })
	file, bare := w.backupSaved(), w.backupSaved("--cluster-scoped=none")
	w.succeeded(w.kubectl("", "delete", "crd/widgets.test.example"))

	w.backupSays(1, []string{"restore", bare, "-y"}, "does not serve this kind")
	failures.Store(1 << 20)
	w.backupSays(1, []string{"restore", file, "-y", "--timeout=1s"}, "widgets.test.example created", "widgets.test.example/one failed", "failed calling webhook")
	failures.Store(3)
	w.backupSays(0, []string{"restore", file, "-y", "--with-status=widgets"}, "widgets.test.example/one created")
	w.must(want("the status", w.backupField("widget/one", ".status.phase"), "Done"))
	w.backupSays(0, []string{"diff", file})
}

func backupUnavailableGroup(w *world) {
	w.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}})
	whole := w.backupSaved()
	// Its Service does not exist, so the API server calls nobody.
	w.backupApply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example},
 spec: {group: down.example, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: NS, name: absent}}}`)
	w.eventually("the diff fails", func() error { return want("exit", w.backup("diff", whole).code, 2) })
	dir := w.TempDir()
	w.backupSays(1, []string{"create", filepath.Join(dir, "b.tgz"), "-n", w.ns}, "API group down.example/v1 is unavailable")
	w.must(same("files", w.backupFiles(dir), []string{"b.incomplete.tgz"}))
	w.backupSaved("--exclude-kinds=*.down.example")
	w.backupSaved("--kinds=configmaps")
}
