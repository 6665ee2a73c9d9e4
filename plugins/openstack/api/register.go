// Package api holds the osp-director.openstack.org kinds, with which bare metal
// and KubeVirt machines are made into an OpenStack cloud.
//
// Nothing converts between versions. A kind that has two serves the same
// schema under both, and the fields of the older are interpreted on reading.
//
// +kubebuilder:object:generate=true
// +groupName=osp-director.openstack.org
// +versionName=v1beta1
package api

import (
	"embed"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Group is this API's.
const Group = "osp-director.openstack.org"

// CRDs holds the generated definitions.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Object is any kind of this API.
//
// +kubebuilder:object:generate=false
type Object interface {
	client.Object
	// Progress is the part of the status that all kinds share.
	Progress() *Progress
	// ShowState repeats the state where the kind has a field for it, and returns the whole status.
	ShowState(state State, message string) any
}

// Kind describes one kind of this API.
//
// +kubebuilder:object:generate=false
type Kind struct {
	// GroupVersionKind has the version that is stored.
	schema.GroupVersionKind
	Resource string
	// Controller is the value of LabelController on the kind's children.
	Controller string
	Object     Object
	List       client.ObjectList
}

// Kinds lists the kinds, each after those that it builds on. Their objects and lists are new and empty.
func Kinds() []Kind {
	kind := func(version, resource, controller string, obj Object, list client.ObjectList) Kind {
		name := reflect.TypeOf(obj).Elem().Name()
		return Kind{schema.GroupVersionKind{Group: Group, Version: version, Kind: name}, resource, controller, obj, list}
	}
	return []Kind{
		kind("v1beta1", "openstacknetconfigs", "osp-openstacknetconfig", &OpenStackNetConfig{}, &OpenStackNetConfigList{}),
		kind("v1beta1", "openstacknetattachments", "osp-openstacknetattach", &OpenStackNetAttachment{}, &OpenStackNetAttachmentList{}),
		kind("v1beta1", "openstacknets", "osp-openstacknet", &OpenStackNet{}, &OpenStackNetList{}),
		kind("v1beta1", "openstackmacaddresses", "", &OpenStackMACAddress{}, &OpenStackMACAddressList{}),
		kind("v1beta1", "openstackipsets", "", &OpenStackIPSet{}, &OpenStackIPSetList{}),
		kind("v1beta2", "openstackcontrolplanes", "osp-controlplane", &OpenStackControlPlane{}, &OpenStackControlPlaneList{}),
		kind("v1beta2", "openstackvmsets", "osp-vmset", &OpenStackVMSet{}, &OpenStackVMSetList{}),
		kind("v1beta1", "openstackclients", "osp-openstackclient", &OpenStackClient{}, &OpenStackClientList{}),
		kind("v1beta1", "openstackprovisionservers", "osp-provisionserver", &OpenStackProvisionServer{}, &OpenStackProvisionServerList{}),
		kind("v1beta1", "openstackbaremetalsets", "osp-baremetalset", &OpenStackBaremetalSet{}, &OpenStackBaremetalSetList{}),
		kind("v1beta1", "openstackephemeralheats", "openstackephemeralheat", &OpenStackEphemeralHeat{}, &OpenStackEphemeralHeatList{}),
		kind("v1beta1", "openstackconfiggenerators", "osp-openstackconfiggenerator", &OpenStackConfigGenerator{}, &OpenStackConfigGeneratorList{}),
		kind("v1beta1", "openstackconfigversions", "", &OpenStackConfigVersion{}, &OpenStackConfigVersionList{}),
		kind("v1beta1", "openstackdeploys", "osp-openstackdeploy", &OpenStackDeploy{}, &OpenStackDeployList{}),
		kind("v1beta2", "openstackbackups", "", &OpenStackBackup{}, &OpenStackBackupList{}),
		kind("v1beta1", "openstackbackuprequests", "", &OpenStackBackupRequest{}, &OpenStackBackupRequestList{}),
	}
}

// KindOf describes an object's kind.
func KindOf(obj Object) Kind {
	for _, kind := range Kinds() {
		if reflect.TypeOf(kind.Object) == reflect.TypeOf(obj) {
			return kind
		}
	}
	panic("api.Kinds lacks " + reflect.TypeOf(obj).String())
}

// AddToScheme registers each kind under the version that is stored.
func AddToScheme(scheme *runtime.Scheme) error {
	for _, kind := range Kinds() {
		scheme.AddKnownTypes(kind.GroupVersion(), kind.Object, kind.List)
	}
	for _, version := range []string{"v1beta1", "v1beta2"} {
		metav1.AddToGroupVersion(scheme, schema.GroupVersion{Group: Group, Version: version})
	}
	return nil
}

// Confidential says that a kind holds passwords, so that whoever may only view the rest may not read it.
func Confidential(obj Object) bool {
	switch obj.(type) {
	case *OpenStackBackup, *OpenStackConfigVersion:
		return true
	}
	return false
}
