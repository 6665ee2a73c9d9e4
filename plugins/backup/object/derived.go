package object

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// LabelExclude, with the value true, keeps an object out of backups. So does Velero's.
const (
	LabelExclude       = "grove.io/exclude-from-backup"
	labelVeleroExclude = "velero.io/exclude-from-backup"
)

// Why an object is not restored.
const (
	whyTransient  = "it describes the state of one cluster"
	whyRemade     = "its owner makes it again"
	whyBuiltIn    = "every cluster makes its own"
	whyFinished   = "it has finished, and would run again"
	whyRequest    = "it is a request, and would be carried out again"
	whyDeleting   = "it was being deleted"
	whyDisposable = "its reclaim policy is Delete, so its storage goes with its claim"
)

// Excluded reports whether the object's labels ask to be left out.
func Excluded(item Item) bool {
	return item.labels()[LabelExclude] == "true" || item.labels()[labelVeleroExclude] == "true"
}

// Transient reports whether all objects of a kind mean something only in the cluster that they are in.
func Transient(id string) bool {
	switch id {
	case "events", "events.events.k8s.io", "nodes",
		"csinodes.storage.k8s.io", "volumeattachments.storage.k8s.io", "csistoragecapacities.storage.k8s.io",
		"resourceslices.resource.k8s.io", "ipaddresses.networking.k8s.io", "noderesourcetopologies.topology.node.k8s.io",
		"leases.coordination.k8s.io", "leasecandidates.coordination.k8s.io",
		"certificatesigningrequests.certificates.k8s.io", "podcertificaterequests.certificates.k8s.io",
		"storageversions.internal.apiserver.k8s.io",
		"backups.velero.io", "restores.velero.io", "backuprepositories.velero.io", "resticrepositories.velero.io":
		return true
	}
	return false
}

// Derived says why an object must not be restored, or returns "".
func Derived(item Item) string {
	switch owner := metav1.GetControllerOf(item); {
	case Transient(item.Type.ID()):
		return whyTransient
	case kube.Deleting(item):
		return whyDeleting
	case owner != nil && remade(item, owner):
		return whyRemade
	case isCloudRequest(item.Type):
		return whyRequest
	case builtIn(item):
		return whyBuiltIn
	case finished(item):
		return whyFinished
	case item.Type.ID() == Volumes && item.spec()["persistentVolumeReclaimPolicy"] == string(corev1.PersistentVolumeReclaimDelete):
		return whyDisposable
	}
	return ""
}

// GroupOf returns the group of an apiVersion.
func GroupOf(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}

func remade(item Item, owner *metav1.OwnerReference) bool {
	if remadeByCloud(item, owner) {
		return true
	}
	switch item.Type.ID() {
	case Pods, "controllerrevisions.apps":
		return true
	case "replicasets.apps":
		return owner.Kind == "Deployment"
	case "jobs.batch":
		return owner.Kind == "CronJob"
	case "endpointslices.discovery.k8s.io":
		return owner.Kind == "Service" || owner.Kind == "Endpoints"
	}
	return (owner.APIVersion == "v1" && owner.Kind == "Pod") || remadeByGrove(item, owner)
}

func builtIn(item Item) bool {
	name, labels, annotations := item.GetName(), item.labels(), item.annotations()
	apiServer := name == "kubernetes" && item.GetNamespace() == metav1.NamespaceDefault
	switch item.Type.ID() {
	case Pods:
		return annotations[corev1.MirrorPodAnnotationKey] != nil
	case ConfigMaps:
		return name == "kube-root-ca.crt" || (item.GetNamespace() == metav1.NamespaceSystem &&
			(name == "extension-apiserver-authentication" || name == "kube-apiserver-legacy-service-account-token-tracking"))
	case Secrets:
		return generatedToken(name, text(annotations, corev1.ServiceAccountNameKey))
	case Services, "endpointslices.discovery.k8s.io":
		return apiServer
	case "endpoints":
		return apiServer || labels["endpoints.kubernetes.io/managed-by"] != nil || annotations[corev1.EndpointsLastChangeTriggerTime] != nil
	case "servicecidrs.networking.k8s.io":
		return name == "kubernetes"
	case "clustertrustbundles.certificates.k8s.io":
		return strings.HasPrefix(name, "kubernetes.io:")
	case APIServices:
		return labels["kube-aggregator.kubernetes.io/automanaged"] != nil
	case PriorityClasses:
		return strings.HasPrefix(name, "system-")
	case Roles, RoleBindings, ClusterRoles, ClusterBindings:
		return labels["kubernetes.io/bootstrapping"] == "rbac-defaults"
	}
	return annotations["apf.kubernetes.io/autoupdate-spec"] == "true"
}

// generatedToken recognises the Secret that clusters before 1.24 made for each ServiceAccount.
func generatedToken(secret, account string) bool {
	suffix, ok := strings.CutPrefix(secret, account+"-token-")
	return ok && account != "" && len(suffix) == 5
}

func finished(item Item) bool {
	status := at(item.Object, "status")
	switch item.Type.ID() {
	case Pods:
		return status["phase"] == "Succeeded" || status["phase"] == "Failed"
	case "jobs.batch":
		return status["completionTime"] != nil || slices.ContainsFunc(each(status, "conditions"), func(condition fields) bool {
			return condition["status"] == "True" && (condition["type"] == "Complete" || condition["type"] == "Failed")
		})
	}
	return false
}
