package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Annotations by which a user agrees to a loss.
const (
	// AnnotationConfirmDelete lets an object be deleted although machines, disks or credentials go with it, if it is "true".
	AnnotationConfirmDelete = "grove.io/confirm-delete"
	// AnnotationNewCredentials on a ControlPlane lists the lost Secrets that are to get new values. It is removed once they have.
	AnnotationNewCredentials = "grove.io/new-credentials"
)

// Confirmed reports whether an object may be deleted with all that it holds.
func Confirmed(obj metav1.Object) bool {
	return obj.GetAnnotations()[AnnotationConfirmDelete] == "true"
}

// HasMachines reports whether any of a set's hosts has been given a machine.
func HasMachines(hosts map[string]Host) bool {
	for _, host := range hosts {
		if host.UserDataSecretName != "" {
			return true
		}
	}
	return false
}
