package object

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	openstack "github.com/kubectl-grove/grove/plugins/openstack/api"
)

// IsCloud reports whether the kind is one of an OpenStack deployment.
func IsCloud(t *Type) bool { return t.Group == openstack.Group }

// CloudRemembers reports whether the kind is one of an OpenStack deployment, whose status is its memory.
func CloudRemembers(t *Type) bool { return IsCloud(t) && openstack.Remembers(t.Kind) }

// isCloudRequest recognises the kind whose objects, restored, would save the deployment or wipe it.
func isCloudRequest(t *Type) bool { return IsCloud(t) && t.Kind == "OpenStackBackupRequest" }

// remadeByCloud recognises what is only the course of some work. Restored, a Deploy's Job would deploy a second time.
func remadeByCloud(item Item, owner *metav1.OwnerReference) bool {
	const heat = "OpenStackEphemeralHeat"
	switch GroupOf(owner.APIVersion) {
	case openstack.Group:
		return item.Type.ID() == BatchJobs || item.Type.Kind == heat || owner.Kind == heat
	case "kubevirt.io":
		return item.Type.Kind == "VirtualMachineInstance" && item.labels()[openstack.LabelHostname] != nil
	}
	return false
}

// AwaitsStart reports whether the object is a VMSet's machine that was running, and that KubeVirt will not start by itself.
func AwaitsStart(item Item) bool {
	return item.Type.ID() == "virtualmachines.kubevirt.io" && item.labels()[openstack.LabelController] != nil &&
		item.spec()["runStrategy"] == "Manual" && at(item.Object, "status")["created"] == true
}

// WithStartPending returns a copy of a machine, which its VMSet will start.
func WithStartPending(machine Item) Item {
	machine = machine.Copy()
	machine.SetAnnotations(kube.Merge(machine.GetAnnotations(), map[string]string{openstack.AnnotationStartPending: "true"}))
	return machine
}
