package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/gitrepo/gittest"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
	"github.com/kubectl-grove/grove/test/harness"
	"github.com/kubectl-grove/grove/test/sshtest"
)

type deployment = api.OpenStackDeploy

const adminPassword = "adm1n-passw0rd-of-the-cloud"

// ansibleStandIn answers the probe for a deployed controller and a new compute host, and notes each play.
// A play lasts while the file hold exists, and fails if fail does.
const ansibleStandIn = `#!/bin/sh
here=${0%/*}
for last; do :; done
case $last in */probe.yaml)
	echo '{"name": "compute-7", "overcloud": true}' >"${last%.yaml}.json"
	case $* in *--limit=Compute*) exit; esac
	echo '{"name": "controller-0", "overcloud": true, "output": "grove-deployed"}' >>"${last%.yaml}.json"
	exit
esac
echo "$*" >>"$here/plays"
cat "$last"
while [ -e "$here/hold" ]; do sleep 0.1; done
[ ! -e "$here/fail" ] || { mkdir "$ANSIBLE_RETRY_FILES_SAVE_PATH"; echo compute-7 >"$ANSIBLE_RETRY_FILES_SAVE_PATH/steps.retry"; exit 2; }
`

// site is a cloud that is ready to be deployed. Its Jobs' pods get no node: the test runs their commands as processes.
type site struct {
	*world
	git *gittest.Server
	// identity gets into the hosts.
	identity sshtest.Key
	// tools comes first on the pods' PATH, and home is the client's.
	tools, home string
}

func (w *world) newSite() *site {
	w.Helper()
	s := &site{world: w, git: gittest.Start(w), identity: sshtest.NewKey(w), tools: w.TempDir(), home: w.TempDir()}
	secret := func(name string, data map[string]string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	}
	generator := ours("v1beta1", "ConfigGenerator", "default", `heatEnvConfigMap: environments, gitSecret: git`)
	generator.SetAnnotations(map[string]string{kube.AnnotationPaused: "true"})
	w.inputs()
	w.create(
		secret("osp-controlplane-ssh-keys", map[string]string{"identity": string(s.identity.Private), "authorized_keys": string(s.identity.Authorized())}),
		secret("tripleo-passwords", map[string]string{"tripleo-overcloud-passwords.yaml": "parameter_defaults: {MigrationSshKey: {}, AdminPassword: " + adminPassword + "}"}),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "git"}, Data: s.git.Secret},
		w.plainNetConfig(controlNetwork("br-osp"), ""), plainPlane("ctlplane", "ctlplane"), generator,
	)
	return s
}

// standIns gives the site programs that reach no host.
func (s *site) standIns() *site {
	s.Helper()
	// Written by this process, a script could be open in a child that another test is starting, and would not run.
	script := filepath.Join(s.tools, "script")
	s.must(os.WriteFile(script, []byte(ansibleStandIn), 0o600))
	for _, name := range []string{"ansible-playbook", "ssh"} {
		s.must(exec.CommandContext(s.Context(), "install", script, filepath.Join(s.tools, name)).Run())
	}
	return s
}

// version pushes a branch with these files under tripleo-ansible/, and returns its commit.
func (s *site) version(name string, playbooks map[string]string) string {
	s.Helper()
	tree := s.TempDir()
	for file, text := range playbooks {
		file = filepath.Join(tree, task.PlaybookDir, file)
		s.must(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600))
	}
	s.git.Git("--work-tree", tree, "add", "--all")
	commit := s.git.Git("commit-tree", "-m", name, s.git.Git("write-tree"))
	s.git.Git("update-ref", "refs/heads/"+name, commit)
	s.create(ours("v1beta1", "ConfigVersion", name, `hash: %s, configGeneratorName: default, ctlplaneExports: "parameter_defaults: {ExtraHostFileEntries: [%[1]s]}"`, name))
	return commit
}

// latest is the commit of that tag, and empty if there is none.
func (s *site) latest() string {
	s.Helper()
	return s.git.Git("for-each-ref", "--format=%(objectname)", "refs/tags/latest")
}

func (s *site) plainVersion(name string) string {
	s.Helper()
	return s.version(name, map[string]string{
		"tripleo-ansible-inventory.yaml": "{}", "group_vars/overcloud.json": `{"redis_vip": "172.17.0.5", "enabled_services": ["nova"]}`,
		"deploy_steps_playbook.yaml": "identifier=[OSP_DIRECTOR_OPERATOR_DEPLOY_IDENTIFIER] password=" + adminPassword + "\n",
	})
}

func (s *site) deploy(name, version, extra string) *deployment {
	s.Helper()
	s.create(ours("v1beta1", "Deploy", name, `configGenerator: default, configVersion: %s, %s`, version, cmp.Or(extra, "hostKeyPolicy: AcceptNew")))
	return get[deployment](s.world, name)
}

func (s *site) job(deploy string) *batchv1.Job {
	s.Helper()
	return get[batchv1.Job](s.world, "deploy-openstack-"+deploy)
}

func (s *site) deleteJob(deploy string) {
	s.Helper()
	s.must(kube.Delete(s.Context(), suite.client, s.job(deploy)))
}

// set makes or removes a file that the stand-in looks for.
func (s *site) set(name string, present bool) {
	s.Helper()
	if present {
		s.must(os.WriteFile(filepath.Join(s.tools, name), nil, 0o600))
	} else {
		s.must(os.Remove(filepath.Join(s.tools, name)))
	}
}

// plays has the arguments of each time that playbooks were run.
func (s *site) plays() []string {
	text, _ := os.ReadFile(filepath.Join(s.tools, "plays"))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (s *site) played(times int) {
	s.Helper()
	s.eventually(func() error { return same("how often the playbooks have run", len(s.plays()), times) })
}

// pendingPod waits for the pod of a Deploy's present Job.
func (s *site) pendingPod(deploy string) (found *corev1.Pod) {
	s.Helper()
	s.eventually(func() error {
		var pods corev1.PodList
		s.must(suite.client.List(s.Context(), &pods, client.InNamespace(s.ns), client.MatchingLabels{batchv1.ControllerUidLabel: string(s.job(deploy).UID)}))
		for _, pod := range kube.Pointers(pods.Items) {
			if found = pod; !kube.PodFinished(pod) && !kube.Deleting(pod) {
				return nil
			}
		}
		return errors.New("no pod is pending for Deploy " + deploy)
	})
	return found
}

// podRun is a pod's command at work.
type podRun struct {
	*harness.Process
	site *site
	pod  *corev1.Pod
	root string
}

// start runs a pod's command with its Secrets, its settings, and the rights of its ServiceAccount.
func (s *site) start(pod *corev1.Pod) *podRun {
	s.Helper()
	r := &podRun{site: s, pod: pod, root: s.TempDir()}
	s.must(os.Mkdir(task.Root(r.root).Work(), 0o700))
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret == nil {
			continue
		}
		dir := task.Root(r.root).Dir(task.Input(strings.TrimPrefix(volume.Name, "input-")))
		for key, value := range get[corev1.Secret](s.world, volume.Secret.SecretName).Data {
			s.must(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, key), value, 0o640))
		}
	}
	kubeconfig, err := kubeconfigOf(s.ns, pod.Spec.ServiceAccountName)
	s.must(err)
	// The API server learns of a new role a moment after it is made.
	s.eventually(func() error {
		return contains(s.kubectl(kubeconfig, "get", "--raw", fmt.Sprintf("/apis/%s/v1beta1/namespaces/%s/openstackconfigversions/%s",
			api.Group, s.ns, get[deployment](s.world, pod.Labels[api.LabelName]).Spec.ConfigVersion)).stdout, "configGeneratorName")
	})

	container := pod.Spec.Containers[0]
	cmd := command(s.Context(), kubeconfig, "agent", append(container.Command[1:], "--root="+r.root)...)
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "HOME="+s.home, "PATH="+s.tools+":"+os.Getenv("PATH"))
	r.Process, err = harness.Start(cmd)
	s.must(err)
	s.Cleanup(r.Kill)
	return r
}

// exit waits for the process, and returns its exit code.
func (r *podRun) exit() int {
	r.site.Helper()
	r.site.eventually(func() error { return same("the process has ended after "+r.Output(), r.Exited(), true) })
	return r.Cmd.ProcessState.ExitCode()
}

// end is exit, after which it reports as a kubelet would.
func (r *podRun) end() int {
	r.site.Helper()
	code := r.exit()
	message, _ := os.ReadFile(filepath.Join(r.root, "failure"))
	r.site.endPod(r.pod, code, string(message))
	return code
}

func (s *site) endPod(pod *corev1.Pod, code int, message string) {
	s.Helper()
	phase := corev1.PodFailed
	if code == 0 {
		phase = corev1.PodSucceeded
	}
	s.must(client.IgnoreNotFound(setStatus(s.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: pod.Name}}, foreign.Fields{
		"phase": phase, "containerStatuses": []corev1.ContainerStatus{{
			Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), Message: message}},
		}},
	})))
}

// stands checks, after a pass that is sure to have been made, that a Deploy is in a state and has no Job.
func (s *site) stands(name string, state api.State, words ...string) {
	s.Helper()
	d := get[deployment](s.world, name)
	s.patch(d, `{spec: {imageURL: "registry.example/tools:%d"}}`, d.Generation)
	reaches[deployment](s.world, name, state, words...)
	s.must(same("the UID of a Job of "+name, s.job(name).UID, ""))
}
