package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	storageapi "github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/test/harness"
)

const storageDriver = "csi.example"

// storageWorld has the plugin enabled and an array of its own. The cases of one sandbox run in turn, so it owns all volumes.
type storageWorld struct {
	*world
	array *storageArray
	// running is the agent, or nil.
	running *harness.Process
}

func inStorageWorld(run func(*storageWorld)) func(*world) {
	return func(w *world) {
		settings, err := install.ReadSettings(w.Context(), w.Client)
		if w.must(err); !slices.Contains(settings.OptedIn, "storage") {
			w.grove("install", "--image", agentImage, "--enable=storage")
		}
		w.awaitAccess(agentUserName, true, "create", "resourcetopologies")
		w.addNodes(1)
		w.Cleanup(w.removeStorage)
		s := &storageWorld{world: w, array: newStorageArray(w)}
		s.configure(nil)
		run(s)
		s.stopAgent()
	}
}

func (w *world) removeStorage() {
	ctx := context.Background()
	var (
		volumes    corev1.PersistentVolumeList
		topologies storageapi.ResourceTopologyList
	)
	w.must(w.Client.List(ctx, &volumes))
	for _, volume := range kube.Pointers(volumes.Items) {
		w.must(w.obliterate(ctx, volume))
	}
	// The kind is gone after an uninstallation.
	_ = w.Client.List(ctx, &topologies)
	for _, rt := range kube.Pointers(topologies.Items) {
		if w.Failed() {
			w.Logf("at the end, %s (deleted: %t) had %+v and %+v", rt.Name, kube.Deleting(rt), rt.Spec, rt.Status)
		}
		w.must(w.obliterate(ctx, rt))
	}
}

// obliterate deletes an object in spite of its finalizers.
func (w *world) obliterate(ctx context.Context, obj client.Object) error {
	return errors.Join(
		client.IgnoreNotFound(w.Client.Delete(ctx, obj, client.GracePeriodSeconds(0))),
		client.IgnoreNotFound(w.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))),
	)
}

// configure writes the options as install would, but spares the API server the large CRDs.
func (s *storageWorld) configure(more map[string]string) {
	s.Helper()
	options := map[string]string{
		"storage.driver": storageDriver, "storage.address": s.array.socket, "storage.provisioner": storageProvisioner, "storage.cluster-name": storageClusterName,
	}
	maps.Copy(options, more)
	encoded, err := json.Marshal(options)
	s.must(err)
	s.patchRecordedSettings(fmt.Sprintf(`{"options":%q}`, encoded))
}

func (w *world) patchRecordedSettings(data string) {
	w.Helper()
	record := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: "grove-config"}}
	w.must(w.Client.Patch(w.Context(), record, client.RawPatch(types.MergePatchType, []byte(`{"data":`+data+`}`))))
}

// startAgent does not wait out the Lease of one that was killed.
func (s *storageWorld) startAgent() {
	s.Helper()
	if s.running == nil {
		s.running = s.leadingAgent("--leader-elect=false")
	}
}

func (s *storageWorld) stopAgent() {
	s.Helper()
	if s.running != nil {
		s.must(errors.Join(s.running.Stop(), s.running.Complaints()))
		s.running = nil
	}
}

func (s *storageWorld) killAgent() {
	s.Helper()
	if s.running != nil {
		s.running.Kill()
		s.must(s.running.Complaints())
		s.running = nil
	}
}

func (w *world) newStorageVolume(name, handle string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		ClaimRef:               &corev1.ObjectReference{Namespace: w.ns, Name: name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: storageDriver, VolumeHandle: handle}},
	}}
}

func (w *world) newStorageClaim(name, volume string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: volume, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// addStorageVolume makes a volume, and a claim of the same name.
func (w *world) addStorageVolume(name, handle string) {
	w.Helper()
	w.create(w.newStorageVolume(name, handle), w.newStorageClaim(name, name))
}

func mountStorage(spec *corev1.PodSpec, claims ...string) {
	for i, claim := range claims {
		name := fmt.Sprint("v", i)
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

// storagePod has a node, and its status is left to the test.
func (w *world) storagePod(name string, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: name, Annotations: map[string]string{manualStatus: "manual"}}, Spec: w.podSpec(0)}
	pod.Spec.NodeName, pod.Spec.RestartPolicy = w.nodes[0], corev1.RestartPolicyNever
	mountStorage(&pod.Spec, claims...)
	return pod
}

const (
	storagePodRuns  = `{"phase":"Running","containerStatuses":[{"name":"main","state":{"running":{}}}]}`
	storagePodEnded = `{"phase":"Succeeded","containerStatuses":[{"name":"main","state":{"terminated":{"exitCode":0}}}]}`
)

func (w *world) runStoragePod(name string, claims ...string) *corev1.Pod {
	w.Helper()
	pod := w.storagePod(name, claims...)
	w.create(pod)
	w.setStatus(pod, storagePodRuns)
	return pod
}

func (w *world) obliterateAll(objects ...client.Object) {
	w.Helper()
	for _, obj := range objects {
		w.must(w.obliterate(w.Context(), obj))
	}
}

// labelsAre waits for the array, whose labels are given without the namespace.
func (s *storageWorld) labelsAre(labels ...string) {
	s.Helper()
	s.eventually("the array has its labels", func() error { return same("labels", s.local(s.array.held()), labels) })
}

func (s *storageWorld) local(lines []string) []string {
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], s.ns+"/", "")
	}
	return lines
}

// says waits for the condition of a volume's ResourceTopology.
func (s *storageWorld) says(volume, reason string, words ...string) *storageapi.ResourceTopology {
	s.Helper()
	synced := map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}[reason == storageapi.ReasonSynced]
	var rt *storageapi.ResourceTopology
	s.eventually(volume+" is "+reason, func() error {
		rt = &storageapi.ResourceTopology{}
		if err := s.tryGet(storageapi.NameFor(volume), rt); err != nil {
			return err
		}
		if err := hasCondition(rt.Status.Conditions, storageapi.ConditionSynced, synced, reason, words...); err != nil {
			return err
		}
		return want("the generation observed", rt.Status.Conditions[0].ObservedGeneration, rt.Generation)
	})
	return rt
}

func (s *storageWorld) topologiesAre(names ...string) {
	s.Helper()
	s.eventually("the ResourceTopologies are the right ones", func() error {
		var list storageapi.ResourceTopologyList
		s.list(&list)
		var got []string
		for _, rt := range list.Items {
			got = append(got, rt.Name)
		}
		return same("ResourceTopologies", got, names)
	})
}

// eventsOf waits for an event of a reason, and returns all of them.
func (s *storageWorld) eventsOf(rt *storageapi.ResourceTopology, reason string) []corev1.Event {
	s.Helper()
	var events corev1.EventList
	s.eventually(rt.Name+" has an event "+reason, func() error {
		err := s.Client.List(s.Context(), &events, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"involvedObject.uid": string(rt.UID), "reason": reason})
		return errors.Join(err, want("found", len(events.Items) > 0, true))
	})
	return events.Items
}
