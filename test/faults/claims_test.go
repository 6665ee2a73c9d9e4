//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// One rack has devices of the wrong model, and volumes do not reach another. Either leaves room for any job beside the services.
const (
	labelRack          = "topology.grove.io/rack"
	rackWithOldDevices = "b1-r1"
	rackWithoutVolumes = "b1-r2"
	// driver is also the name of its DeviceClass and its StorageClass.
	driver             = "faults.example.com"
	oldModel, newModel = "old", "new"
)

func addClasses(ctx context.Context, c client.Client) error {
	name := metav1.ObjectMeta{Name: driver}
	return errors.Join(c.Create(ctx, &resourcev1.DeviceClass{ObjectMeta: name}), c.Create(ctx, &storagev1.StorageClass{
		ObjectMeta: name, Provisioner: driver, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowedTopologies: []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{
			Key: labelRack, Values: []string{rackWithOldDevices, "b2-r1", "b2-r2"},
		}}}},
	}))
}

// claimTemplate asks for a device of the model whose name it has.
func claimTemplate(model string) *resourcev1.ResourceClaimTemplate {
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: model}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "device", Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: driver,
		Selectors:       []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.attributes[%q].model == %q", driver, model)}}},
	}}}
	return template
}

func withDevice(model string) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) {
		spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: &model}}
	}
}

func withVolume(class string) func(*corev1.PodSpec) {
	claim := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	return func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: claim}}}}
	}
}

func hasDevice(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 }

func hasVolume(spec *corev1.PodSpec) bool {
	return len(filter(spec.Volumes, func(volume corev1.Volume) bool { return volume.Ephemeral != nil })) > 0
}

// equip changes every pod of a job. It drops the job's pack, with which it might never fit.
func equip(job trainingapi.Job, change func(*corev1.PodSpec)) trainingapi.Job {
	delete(job.GetAnnotations(), annotationPack)
	specs := job.ReplicaSpecs()
	for role, spec := range specs {
		change(&spec.Template.Spec)
		specs[role] = spec
	}
	return job
}

// drive gives each node a device for each slot, and each claim that the scheduler has chosen a node for a volume.
func (p *players) drive(ctx context.Context, now objects) {
	once := func(obj client.Object) {
		if !p.supplied[obj.GetName()] {
			p.supplied[obj.GetName()] = client.IgnoreAlreadyExists(p.client.Create(ctx, obj)) == nil
		}
	}
	for _, node := range all[*corev1.Node](now) {
		model := newModel
		if node.Labels[labelRack] == rackWithOldDevices {
			model = oldModel
		}
		slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: resourcev1.ResourceSliceSpec{
			Driver: driver, NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, Generation: 1, ResourceSliceCount: 1},
		}}
		for i := range slotsPerNode {
			slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
				Name: fmt.Sprint("device-", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"model": {StringValue: &model}},
			})
		}
		once(slice)
	}
	for _, claim := range all[*corev1.PersistentVolumeClaim](now) {
		if name := string(claim.UID); claim.Annotations[volumehelpers.AnnSelectedNode] != "" {
			once(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
				StorageClassName: driver, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
				ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
			}})
		}
	}
}
