package openstack

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
	"github.com/kubectl-grove/grove/test/harness"
)

const (
	generatorJob = "generate-config-default"
	heatImages   = `heatAPIImageURL: registry.example/heat-api:1, heatEngineImageURL: registry.example/heat-engine:1,
		mariadbImageURL: registry.example/mariadb:1, rabbitImageURL: registry.example/rabbitmq:1, heatEngineReplicas: 1`
)

type (
	configGenerator = api.OpenStackConfigGenerator
	ephemeralHeat   = api.OpenStackEphemeralHeat
)

func (w *world) generatorsGitSecret() *corev1.Secret {
	w.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	w.must(err)
	block, err := ssh.MarshalPrivateKey(key, "")
	w.must(err)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "git"}, StringData: map[string]string{
		task.KeyGitURL: "git@git.example:cloud.git", task.KeyGitIdentity: string(pem.EncodeToMemory(block)), task.KeyGitInsecure: "true",
	}}
}

// generatingPod returns the one pod of the generator that has not ended, and its settings.
func (w *world) generatingPod() (*corev1.Pod, task.Generate, error) {
	var settings task.Generate
	var list corev1.PodList
	w.must(suite.client.List(w.Context(), &list, client.InNamespace(w.ns), client.MatchingLabels{batchv1.JobNameLabel: generatorJob}))
	pods := slices.DeleteFunc(kube.Pointers(list.Items), kube.PodFinished)
	if len(pods) > 1 {
		w.Fatalf("%d pods generate at once", len(pods))
	}
	if len(pods) == 0 || kube.Deleting(pods[0]) {
		return nil, settings, errors.New("no pod generates")
	}
	env := pods[0].Spec.Containers[0].Env
	value := env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == task.SettingsVariable })].Value
	return pods[0], settings, json.Unmarshal([]byte(value), &settings)
}

// generating waits for a pod that is to make another version than these.
func (w *world) generating(earlier ...string) (pod *corev1.Pod, settings task.Generate) {
	w.Helper()
	w.eventually(func() (err error) {
		pod, settings, err = w.generatingPod()
		return errors.Join(err, same("it makes an earlier version", slices.Contains(earlier, settings.Hash), false))
	})
	return pod, settings
}

// endGenerating leaves a pod as the kubelet would.
func (w *world) endGenerating(pod *corev1.Pod, phase corev1.PodPhase, code int, message string) {
	w.Helper()
	pod.ResourceVersion = ""
	w.must(setStatus(w.Context(), pod, foreign.Fields{"phase": phase, "containerStatuses": []foreign.Fields{{
		"name": pod.Spec.Containers[0].Name, "state": foreign.Fields{"terminated": foreign.Fields{"exitCode": code, "message": message}},
	}}}))
}

// makeVersion does what the Job's body would, with the rights that it has.
func (w *world) makeVersion(pod *corev1.Pod, settings task.Generate) {
	w.Helper()
	config := *suite.Config
	config.Impersonate.UserName = "system:serviceaccount:" + w.ns + ":" + pod.Spec.ServiceAccountName
	body, err := client.New(&config, client.Options{Scheme: suite.client.Scheme(), Mapper: suite.client.RESTMapper()})
	w.must(err)
	w.eventually(func() error {
		return body.Create(w.Context(), &api.OpenStackConfigVersion{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: settings.Hash}, Spec: api.ConfigVersionSpec{Hash: settings.Hash, ConfigGeneratorName: settings.Generator},
		})
	})
	w.endGenerating(pod, corev1.PodSucceeded, 0, "")
}

func (w *world) startGenerate(args ...string) *harness.Process {
	w.Helper()
	p, err := harness.Start(command(w.Context(), suite.Kubeconfig, "kubectl-grove", append([]string{"-n", w.ns, "openstack", "generate", "--wait"}, args...)...))
	w.must(err)
	return p
}

func (w *world) generated(hash string) {
	w.Helper()
	w.must(same("the hash", reaches[configGenerator](w, "default", api.Finished, hash).Status.ConfigHash, hash))
	w.gone(get[batchv1.Job](w, generatorJob))
	w.gone(get[ephemeralHeat](w, "default"))
}

func TestAGeneratorFollowsItsInputs(t *testing.T) {
	w := withAgent(t)
	w.inputsAndKey()
	w.create(ours("v1beta1", "ConfigGenerator", "default", `enableFencing: true, gitSecret: git, heatEnvConfigMap: envs, heatEnvs: [ssl/./tls.yaml], ephemeralHeatSettings: {%s}`, heatImages))
	reaches[configGenerator](w, "default", api.Waiting, "no OpenStackControlPlane")
	plane := with(plainPlane("ctlplane, internal_api", "ctlplane"), int64(3), "spec", "virtualMachineRoles", "controller", "roleCount")
	w.create(w.plainNetConfig(controlNetwork("br-osp")+","+network("InternalApi", "internal_api", "br-osp", "172.17.0", 10, ""), ""), with(plane, "17.1", "spec", "openStackRelease"),
		w.generatorsGitSecret(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "envs"}, Data: map[string]string{"a.yaml": "parameter_defaults: {A: 1}\n"}})
	reaches[configGenerator](w, "default", api.Waiting, "VirtualMachineInstance controller-0")
	for i := range 3 {
		instance := object(`{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: controller-%d, labels: {%s: osp-vmset}}}`, i, api.LabelController)
		w.create(instance)
		w.must(setStatus(w.Context(), instance, foreign.Fields{"interfaces": []foreign.Fields{{"mac": fmt.Sprint("02:00:00:00:00:0", i)}, {"mac": "02:00:00:00:00:ff"}}}))
	}

	pod, first := w.generating()
	rendered := get[corev1.ConfigMap](w, "tripleo-deploy-config-default").Data
	w.must(same("the settings", first, task.Generate{
		Namespace: w.ns, Generator: "default", Hash: first.Hash, Digest: first.Digest, Release: api.Release171,
		HeatURL: "http://heat-default." + w.ns + ".svc:8004/v1/admin", HeatEnvs: []string{"ssl/tls.yaml"},
	}),
		same("the image", pod.Spec.Containers[0].Image, "registry.example/tools:1"),
		same("Heat is active", get[ephemeralHeat](w, "default").Status.Active, true),
		same("the files", slices.Sorted(maps.Keys(rendered)), []string{"controller-nic-template.j2", "fencing.yaml", "network_data.yaml", "rendered-tripleo-config.yaml"}),
		contains(rendered["rendered-tripleo-config.yaml"], "ControllerCount: 3", "RedisVirtualFixedIPs", get[netConfig](w, configName).Status.Hosts["controller-2"].IPAddresses["internal_api"]),
		contains(rendered["fencing.yaml"], "EnableFencing: true", "02:00:00:00:00:02", "plug: controller-2"),
		contains(w.grove("openstack", "status").stdout, "ConfigGenerator/default", "└─ EphemeralHeat/default", "for "+first.Hash))
	w.makeVersion(pod, first)
	w.generated(first.Hash)

	// An edit starts a run by itself, and another edit replaces that run.
	w.patch(get[corev1.ConfigMap](w, "envs"), `{data: {b.yaml: "{}"}}`)
	_, second := w.generating(first.Hash)
	w.patch(get[corev1.Secret](w, "tripleo-passwords"), `{stringData: {more.yaml: "{}"}}`)
	pod, third := w.generating(first.Hash, second.Hash)

	w.endGenerating(pod, corev1.PodFailed, task.ExitFinal, `{"reason":"ProgramMissing","message":"the image has no openstack"}`)
	failed := reaches[configGenerator](w, "default", api.Error, "ProgramMissing", "the image has no openstack", "openstack generate default")
	w.gone(get[ephemeralHeat](w, "default"))
	w.must(same("the last good hash", failed.Status.ConfigHash, first.Hash), same("the failed Job is kept", director.Exists(get[batchv1.Job](w, generatorJob)), true))

	retry := w.startGenerate()
	pod, again := w.generating()
	w.makeVersion(pod, again)
	w.must(retry.Wait(), same("the hash of the second try", again.Hash, third.Hash), contains(retry.Output(), "openstackconfigversion/"+third.Hash+" is ready"))
	w.generated(third.Hash)

	// Heat does not outlast a run whose spec has been spoilt meanwhile.
	w.patch(get[corev1.ConfigMap](w, "envs"), `{data: {c.yaml: "{}"}}`)
	pod, _ = w.generating(third.Hash)
	w.patch(get[configGenerator](w, "default"), `{spec: {heatEnvs: [../outside.yaml]}}`)
	reaches[configGenerator](w, "default", api.Error, "InvalidSpec")
	w.endGenerating(pod, corev1.PodSucceeded, 0, "")
	w.gone(get[ephemeralHeat](w, "default"))
}

func TestTwoHeatsShareNothing(t *testing.T) {
	w := withAgent(t)
	w.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}, `{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	w.create(w.sample("v1beta1_openstackephemeralheat", ours("v1beta1", "EphemeralHeat", "ephemeralheat", "")), ours("v1beta1", "EphemeralHeat", "other", heatImages))
	w.patch(reaches[ephemeralHeat](w, "ephemeralheat", api.Error, "heatAPIImageURL", "openstack.mariadb-image"), `{spec: {%s}}`, heatImages)

	pods := func(labels map[string]string) map[string]types.UID {
		var list corev1.PodList
		w.must(suite.client.List(w.Context(), &list, client.InNamespace(w.ns), client.MatchingLabels(labels)))
		uids := map[string]types.UID{}
		for _, pod := range list.Items {
			uids[pod.Name] = pod.UID
		}
		return uids
	}
	reaches[ephemeralHeat](w, "other", api.Provisioned)
	for _, name := range []string{"ephemeralheat", "other"} {
		w.must(same("it is active", reaches[ephemeralHeat](w, name, api.Provisioned).Status.Active, true))
		for service, pod := range map[string]string{"mariadb-": "mariadb-", "rabbitmq-": "rabbitmq-", "heat-": ""} {
			w.must(same("the pods of "+service+name, slices.Collect(maps.Keys(pods(get[corev1.Service](w, service+name).Spec.Selector))), []string{pod + name}))
		}
		policy, password := get[networkingv1.NetworkPolicy](w, "ephemeral-heat-"+name), get[corev1.Secret](w, "ephemeral-heat-"+name).Data["password"]
		shown := fmt.Sprint(get[corev1.ConfigMap](w, "openstackephemeralheat-"+name), get[corev1.Pod](w, name), get[corev1.Pod](w, "mariadb-"+name), suite.agent.Output())
		w.must(same("the pods behind the policy", len(pods(policy.Spec.PodSelector.MatchLabels)), 4), same("the password shows", strings.Contains(shown, string(password)), false))
	}

	// A new database is empty, so Heat must start again to fill it.
	others, before := pods(map[string]string{"cr": "other"}), pods(map[string]string{"cr": "ephemeralheat"})
	w.delete(get[corev1.Pod](w, "mariadb-ephemeralheat"))
	w.eventually(func() error {
		after := pods(map[string]string{"cr": "ephemeralheat"})
		kept := slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(name string) bool { return after[name] != before[name] })
		return errors.Join(same("the pods that are kept", kept, []string{"rabbitmq-ephemeralheat"}), same("the count of pods", len(after), 4))
	})
	w.delete(reaches[ephemeralHeat](w, "ephemeralheat", api.Provisioned))
	for _, child := range []client.Object{
		get[corev1.Secret](w, "ephemeral-heat-ephemeralheat"), get[corev1.Service](w, "heat-ephemeralheat"), get[appsv1.ReplicaSet](w, "ephemeralheat"),
	} {
		w.gone(child)
	}
	w.eventually(func() error { return same("the pods that are left", pods(nil), others) })
}

func TestGeneratingOnDemandAndUnderAgentsThatDie(t *testing.T) {
	w := alone(t)
	w.create(w.generatorsGitSecret(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "rendered"}, Data: map[string]string{"rendered-tripleo-config.yaml": "{}"}})
	file := filepath.Join(t.TempDir(), "a.yaml")
	w.must(os.WriteFile(file, []byte("\ufeffparameter_defaults:\r\n  A: 1\r\n"), 0o600))
	w.failed(w.run("openstack", "generate"), "give --git-secret")
	create := []string{"openstack", "generate", "--git-secret=git", "--image=registry.example/tools:1", "-e", file}
	w.must(contains(w.grove(append(create, "--dry-run=server")...).stdout, "openstackconfiggenerator/default created (server dry run)"),
		same("a dry run has stored it", director.Exists(get[configGenerator](w, "default")), false),
		contains(w.grove(create...).stderr, "no OpenStackControlPlane"),
		same("the stored file", get[corev1.Secret](w, "heat-env-config-default").Data, map[string][]byte{"a.yaml": []byte("parameter_defaults:\n  A: 1\n")}))
	w.patch(get[configGenerator](w, "default"), `{spec: {ephemeralHeatSettings: {%s}, debug: {skipWaiting: true, openStackRelease: train, tripleoDeployConfigOverride: rendered}}}`, heatImages)

	waiting := w.startGenerate()
	pod, first := w.generating()
	w.must(contains(pod.String(), "SecretName:heat-env-config-default", "SecretName:ephemeral-heat-default"))
	w.makeVersion(pod, first)
	w.must(waiting.Wait(), contains(waiting.Output(), "openstackconfigversion/"+first.Hash+" is ready"))
	w.generated(first.Hash)

	// Each agent dies after its first or second write. The Job ends while none runs.
	w.patch(get[corev1.ConfigMap](w, "rendered"), `{data: {network_data.yaml: "[]"}}`)
	jobs, diedIn, second := map[types.UID]bool{}, map[api.State]bool{}, ""
	for kills := 0; ; kills++ {
		agent, err := startAgent(func(log string) bool { return strings.Count(log, `"namespace":"`+w.ns+`"`) > kills%2 })
		w.must(err)
		var status api.ConfigGeneratorStatus
		w.eventually(func() error {
			status = get[configGenerator](w, "default").Status
			return same("the agent is dead or waits", agent.Exited() || status.ConfigHash == second || (status.CurrentState == api.Generating && second == ""), true)
		})
		agent.Kill()
		status = get[configGenerator](w, "default").Status
		if job := get[batchv1.Job](w, generatorJob); director.Exists(job) {
			jobs[job.UID] = true
		}
		if diedIn[status.CurrentState] = true; status.ConfigHash == second {
			t.Logf("the agent was killed %d times", kills)
			break
		}
		if status.CurrentState == api.Generating && second == "" {
			pod, settings := w.generating(first.Hash)
			w.makeVersion(pod, settings)
			second = settings.Hash
		}
	}
	w.ownAgent()
	w.generated(second)
	w.must(same("the count of Jobs", len(jobs), 1), same("the states in which an agent died", diedIn, map[api.State]bool{api.Initializing: true, api.Generating: true, api.Finished: true}))
}
