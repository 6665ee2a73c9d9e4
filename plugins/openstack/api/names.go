package api

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Labels that name a child's owner, also where an owner reference cannot.
const (
	LabelUID        = Group + "/uid"
	LabelName       = Group + "/name"
	LabelNamespace  = Group + "/namespace"
	LabelController = Group + "/controller"
)

// Other labels.
const (
	LabelHostname   = Group + "/osphostname"
	LabelMustGather = Group + "/must-gather-secret"

	LabelNetConfig       = "osnetconfig-ref"
	LabelSubnetPrefix    = "ooo-subnetname/"
	LabelSubnet          = "ooo-subnetname"
	LabelNetName         = "ooo-netname"
	LabelNetNameLower    = "ooo-netname-lower"
	LabelControlPlaneNet = "ooo-ctlplane-network"
	LabelAttachReference = "ooo-attach-reference"
	LabelAttachType      = "ooo-attach-type"
	LabelBridge          = "ooo-bridge"
)

// Annotations.
const (
	// AnnotationDeleteHost on a VirtualMachine or BareMetalHost lets a lower count remove it.
	AnnotationDeleteHost = Group + "/delete-host"
	// AnnotationAbandonedHosts on a BaremetalSet lists vanished BareMetalHosts that will not return.
	AnnotationAbandonedHosts = "grove.io/abandoned-hosts"
	// AnnotationVacated on a Net lists the addresses that hosts were moved from and may still use, as ADDRESS=HOST.
	AnnotationVacated = "grove.io/vacated-addresses"
	// AnnotationKnownHosts lists the hostnames that an IPSet is to take in, because their machines exist.
	AnnotationKnownHosts = "grove.io/known-hosts"
)

// Fixed names.
const (
	ControlPlaneNetwork      = "Control"
	ControlPlaneNetworkLower = "ctlplane"
	// Unassigned is the hostRef of a host that has no machine.
	Unassigned = "unassigned"
)

// Limits of one NetConfig, whose status must fit the API server's largest object.
const (
	MaxHosts     = 2000
	MaxAddresses = 16000
)

// Marked reports whether a machine bears the removal mark.
func Marked(machine metav1.Object) bool {
	value := strings.ToLower(machine.GetAnnotations()[AnnotationDeleteHost])
	return value == "true" || value == "yes"
}

// ListAnnotation reads an annotation whose values are separated by commas.
func ListAnnotation(obj metav1.Object, key string) []string {
	return strings.FieldsFunc(obj.GetAnnotations()[key], func(r rune) bool { return r == ',' || r == ' ' })
}

// NetName is the name of a subnet's Net.
func NetName(subnet string) string {
	return strings.ToLower(strings.ReplaceAll(subnet, "_", ""))
}

// OwnerSelector matches the children of an owner, and of its predecessors of the same name.
func OwnerSelector(owner Object) map[string]string {
	return map[string]string{LabelName: owner.GetName(), LabelNamespace: owner.GetNamespace(), LabelController: KindOf(owner).Controller}
}

// Owns reports whether child is owner's. Without an owner reference, as in
// another namespace or after a restore, the labels decide.
func Owns(owner Object, child metav1.Object) bool {
	if ref := metav1.GetControllerOfNoCopy(child); ref != nil && child.GetNamespace() == owner.GetNamespace() {
		return ref.UID == owner.GetUID()
	}
	labels := child.GetLabels()
	_, shared := child.(*OpenStackIPSet) // all IPSets name the same controller
	return labels[LabelName] == owner.GetName() && labels[LabelNamespace] == owner.GetNamespace() &&
		(shared || labels[LabelController] == KindOf(owner).Controller)
}
