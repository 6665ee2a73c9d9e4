package object

import (
	"cmp"
	"slices"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// AnyName is the name of a reference to every object of its kind.
const AnyName = "*"

// Reference is an object that another needs.
type Reference struct {
	Ref
	// Optional says that the other works without it.
	Optional bool
}

// References lists what an object names, without its namespace, its CRD and its owners.
func References(item Item) []Reference {
	f := finder{namespace: item.GetNamespace()}
	switch id := item.Type.ID(); {
	case id == ServiceAccounts:
		f.walk(item.Object)
	case id == Claims:
		name, _ := VolumeOf(item)
		f.add(Volumes, "", name, false)
	case id == RoleBindings:
		if role := at(item.Object, "roleRef"); role["kind"] == "Role" {
			f.add(Roles, f.namespace, text(role, "name"), false)
		} else {
			f.add(ClusterRoles, "", text(role, "name"), false)
		}
	case id == Pods, IsJob(id), item.Type.Group == "apps", item.Type.Group == "batch", item.Type.Group == gangapi.Group:
		f.add(Topologies, "", text(item.annotations(), gangapi.AnnotationTopologyName), false)
		f.walk(item.spec())
		if IsTraining(id) && packsByDefault(item) {
			f.add(Topologies, "", AnyName, true)
		}
	}
	slices.SortStableFunc(f.found, func(a, b Reference) int { return a.Compare(b.Ref) })
	return slices.Compact(f.found)
}

// packsByDefault reports whether a training job goes by the cluster's only topology, without naming it.
func packsByDefault(job Item) bool {
	packs := false
	eachString("", "", fields{"spec": job.spec(), "annotations": job.annotations()}, func(_, key, _ string) {
		packs = packs || key == trainingapi.AnnotationPack || key == trainingapi.AnnotationPackPreferred
	})
	return packs && job.annotations()[trainingapi.AnnotationTopologyName] == nil
}

// Grants reports whether a RoleBinding names a ServiceAccount.
func Grants(binding Item, account Ref) bool {
	return slices.ContainsFunc(each(binding.Object, "subjects"), func(subject fields) bool {
		return subject["kind"] == "ServiceAccount" && subject["name"] == account.Name &&
			cmp.Or(text(subject, "namespace"), binding.GetNamespace()) == account.Namespace
	})
}

// finder goes by the names of fields, and so finds pod templates wherever a kind keeps them.
type finder struct {
	namespace string
	found     []Reference
}

func (f *finder) add(resource, namespace, name string, optional bool) {
	if name != "" {
		f.found = append(f.found, Reference{Ref{resource, namespace, name}, optional})
	}
}

func (f *finder) walk(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			f.walk(element)
		}
	case fields:
		for key, child := range value {
			if key != "labels" && key != "annotations" && key != "nodeSelector" && key != "matchLabels" {
				f.visit(value, key)
				f.walk(child)
			}
		}
	}
}

func (f *finder) visit(parent fields, key string) {
	const claimTemplates = "resourceclaimtemplates.resource.k8s.io"
	child, name := at(parent, key), text(parent, key)
	optional := child["optional"] == true
	switch key {
	case "configMap", "configMapRef", "configMapKeyRef":
		f.add(ConfigMaps, f.namespace, text(child, "name"), optional)
	case "secret", "secretRef", "secretKeyRef", "nodePublishSecretRef", "azureFile":
		f.add(Secrets, f.namespace, cmp.Or(text(child, "secretName"), text(child, "name")), optional)
	case "imagePullSecrets":
		for _, secret := range each(parent, key) {
			f.add(Secrets, f.namespace, text(secret, "name"), false)
		}
	case "persistentVolumeClaim":
		f.add(Claims, f.namespace, text(child, "claimName"), false)
	case "containers":
		// The default account matters for the pull secrets that it may carry.
		if parent["serviceAccountName"] == nil && parent["serviceAccount"] == nil {
			f.add(ServiceAccounts, f.namespace, "default", true)
		}
	case "serviceAccountName", "serviceAccount":
		f.add(ServiceAccounts, f.namespace, name, false)
	case "resourceClaimName":
		f.add("resourceclaims.resource.k8s.io", f.namespace, name, false)
	case "resourceClaimTemplateName":
		f.add(claimTemplates, f.namespace, name, false)
	case "resourceSharing":
		// Optional, because the name may be that of a template within the set.
		for _, shared := range each(parent, key) {
			f.add(claimTemplates, cmp.Or(text(shared, "namespace"), f.namespace), text(shared, "name"), true)
		}
	case "priorityClassName", "priorityClass":
		f.add(PriorityClasses, "", name, false)
	case "topologyName":
		f.add(Topologies, "", name, false)
	}
}
