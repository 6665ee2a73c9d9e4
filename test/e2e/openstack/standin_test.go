//go:build e2e && linux

package openstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/heat"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// The pods of Jobs go to a node that has no kubelet, and all others to one that kwok plays.
const localNode, playedNode = "local", "played"

// standIn plays the kubelet, NMState and KubeVirt until the test ends.
func (w *world) standIn() {
	for _, kind := range []foreign.Kind{foreign.NodePolicy(), foreign.AttachmentDefinition(), foreign.VirtualMachine(), foreign.DataVolume()} {
		w.must(w.cluster.Client.Create(w.Context(), schemaless(kind)))
	}
	for name, annotations := range map[string]map[string]string{localNode: nil, playedNode: {"kwok.x-k8s.io/node": "fake"}} {
		w.must(w.cluster.Client.Create(w.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}, Spec: corev1.NodeSpec{Unschedulable: true}}))
	}
	w.must(w.cluster.AwaitCRDs(w.Context()))

	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(w.Context(), func(ctx context.Context) {
			if err := errors.Join(w.playMachines(ctx), w.playPods(ctx)); err != nil && ctx.Err() == nil {
				w.Log("the stand-in tries again after:", err)
			}
		}, 300*time.Millisecond)
	}()
	w.Cleanup(func() {
		if <-done; w.heat == nil {
			return
		}
		if w.heat.stop(); w.Failed() {
			log := w.heat.process.Output()
			w.Logf("the end of Heat's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
}

func schemaless(kind foreign.Kind) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: kind.GroupResource().String()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: kind.Resource, Kind: kind.Name},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)}},
			}},
		},
	}
	if kind == foreign.NodePolicy() {
		crd.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	return crd
}

func (w *world) playMachines(ctx context.Context) (err error) {
	for kind, status := range map[foreign.Kind]string{
		foreign.NodePolicy():     `{"status": {"conditions": [{"type": "Available", "status": "True", "reason": "SuccessfullyConfigured"}]}}`,
		foreign.VirtualMachine(): `{"status": {"created": true, "ready": true}}`,
	} {
		objects, listed := kind.List(ctx, w.cluster.Client)
		err = errors.Join(err, listed)
		for _, obj := range objects {
			if obj.Object["status"] == nil {
				err = errors.Join(err, w.cluster.Client.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(status))))
			}
		}
	}
	return err
}

func (w *world) playPods(ctx context.Context) error {
	var pods corev1.PodList
	err := w.cluster.Client.List(ctx, &pods, client.InNamespace(namespace))
	for i := range pods.Items {
		pod, node := &pods.Items[i], playedNode
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "Job" {
			node = localNode
		}
		switch {
		case node == localNode && pod.DeletionTimestamp != nil:
			err = errors.Join(err, client.IgnoreNotFound(w.cluster.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))))
		case pod.Spec.NodeName == "":
			err = errors.Join(err, w.cluster.Client.SubResource("binding").Create(ctx, pod,
				&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}))
		case node == localNode && pod.Status.Phase == corev1.PodPending:
			err = errors.Join(err, w.runPod(ctx, pod))
		}
	}
	return err
}

// runPod runs the containers as processes, with the pod's own command, variables, volumes and ServiceAccount.
// Only the paths of the mounts and Heat's address are changed.
func (w *world) runPod(ctx context.Context, pod *corev1.Pod) error {
	root, main := w.TempDir(), pod.Spec.Containers[0]
	rewrites := []string{"$$", "$", task.PodRoot, root + task.PodRoot}
	kubeconfig, err := w.cluster.KubeconfigOf(ctx, namespace, pod.Spec.ServiceAccountName)
	for _, mount := range main.VolumeMounts {
		err, rewrites = errors.Join(err, w.mount(ctx, pod, mount.Name, root+mount.MountPath)), append(rewrites, mount.MountPath, root+mount.MountPath)
	}
	secret, mountErr := task.Root(root + task.PodRoot).Read(task.InputHeat)
	if err := errors.Join(err, mountErr); err != nil {
		return err
	}
	// Each run has an EphemeralHeat, and so a password, of its own.
	if password := string(secret[task.KeyHeatPassword]); password != "" && (w.heat == nil || w.heat.password != password) {
		if w.heat != nil {
			w.heat.stop()
		}
		if w.heat, err = startHeat(ctx, w.cluster.Client, w.heatDir, password); err != nil {
			w.heat = nil
			return err
		}
	}
	local := strings.NewReplacer(append(rewrites, heat.URL(namespace, generator), w.heat.url)...)
	run := func(container corev1.Container, argv []string) (int, error) {
		for i := range argv {
			argv[i] = local.Replace(argv[i])
		}
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = root+container.WorkingDir, []string{"PATH=/usr/bin:/bin", "KUBECONFIG=" + kubeconfig}, time.Second
		for _, variable := range container.Env {
			cmd.Env = append(cmd.Env, variable.Name+"="+local.Replace(variable.Value))
		}
		output, err := cmd.CombinedOutput()
		w.Logf("%s of %s (%v):\n%s", container.Name, pod.Name, cmd.ProcessState, output)
		w.logs.Store(pod.Name+"/"+container.Name, string(output))
		return cmd.ProcessState.ExitCode(), err
	}
	if err := w.setStatus(ctx, pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}); err != nil {
		return err
	}
	install := pod.Spec.InitContainers[0]
	code, err := run(install, append([]string{filepath.Join(string(w.bin), "agent")}, install.Args...))
	if err == nil {
		code, _ = run(main, append(main.Command, main.Args...))
	}
	message, _ := os.ReadFile(root + main.TerminationMessagePath)
	phase := corev1.PodSucceeded
	if code != 0 {
		phase = corev1.PodFailed
	}
	return w.setStatus(ctx, pod, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), Message: string(message)}})
}

func (w *world) setStatus(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) error {
	before := pod.DeepCopy()
	pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}
	return w.cluster.Client.Status().Patch(ctx, pod, client.MergeFrom(before))
}

// mount takes any volume but a ConfigMap or a Secret for an empty folder.
func (w *world) mount(ctx context.Context, pod *corev1.Pod, name, dir string) error {
	var files task.Files
	err := os.MkdirAll(dir, 0o700)
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Name != name:
		case volume.ConfigMap != nil:
			config := &corev1.ConfigMap{}
			err = errors.Join(err, w.cluster.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, config))
			files = task.FilesOf(config)
		case volume.Secret != nil:
			secret := &corev1.Secret{}
			err = errors.Join(err, w.cluster.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.Secret.SecretName}, secret))
			files = secret.Data
		}
	}
	for key, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, key), data, 0o440))
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", name, err)
	}
	return nil
}
