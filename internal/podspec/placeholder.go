package podspec

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// LabelPlaceholder is on a pod that shows a node autoscaler what a gang lacks. It holds the gang's UID.
const LabelPlaceholder = "grove.io/placeholder-for"

// IsPlaceholder reports whether a pod is such a one. It gives way to any other, and so occupies no node.
// The namespace keeps users from making their own pods pass for one.
func IsPlaceholder(pod metav1.Object) bool {
	return pod.GetNamespace() == kube.SystemNamespace && pod.GetLabels()[LabelPlaceholder] != ""
}
