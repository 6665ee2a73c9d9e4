// Package plan works out what a PodCliqueSet's children and statuses should be.
// It is pure: the reconciler applies the difference, and the job commands draw it.
package plan

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/nvlink"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Labelled holds the objects whose labels say that they are part of a set.
type Labelled struct {
	Groups      []*api.PodCliqueScalingGroup
	Cliques     []*api.PodClique
	Gangs       []*gangapi.PodGang
	Pods        []*corev1.Pod
	Services    []*corev1.Service
	Roles       []*rbacv1.Role
	Bindings    []*rbacv1.RoleBinding
	Autoscalers []*autoscalingv2.HorizontalPodAutoscaler
	Claims      []*resourcev1.ResourceClaim
	Domains     []*nvlink.ComputeDomain
}

// Observed holds the children that a set really owns, by name.
type Observed struct {
	Groups      map[string]*api.PodCliqueScalingGroup
	Cliques     map[string]*api.PodClique
	Gangs       map[string]*gangapi.PodGang
	Services    map[string]*corev1.Service
	Roles       map[string]*rbacv1.Role
	Bindings    map[string]*rbacv1.RoleBinding
	Autoscalers map[string]*autoscalingv2.HorizontalPodAutoscaler
	Claims      map[string]*resourcev1.ResourceClaim
	Domains     map[string]*nvlink.ComputeDomain
	// Pods go by the name of their clique, and may belong to an earlier one of that name.
	Pods map[string][]*corev1.Pod
	// Orphans outlived a set of this name that was deleted with --cascade=orphan.
	Orphans []client.Object
	// Leftovers belonged to an earlier set or group of the same name, and still
	// hold names that we need. The garbage collector would get to them, but later.
	Leftovers []client.Object
	// Topology is no child, so Observe leaves it to those who plan gangs.
	Topology Topology
}

// Observe sorts labelled objects by their owner references, since anybody can copy a label.
func Observe(set *api.PodCliqueSet, all Labelled) *Observed {
	o := &Observed{Pods: map[string][]*corev1.Pod{}}
	owners := map[owner]types.UID{{api.KindSet, set.Name}: set.UID}
	o.Groups = owned(o, all.Groups, owners)
	for name, group := range o.Groups {
		owners[owner{api.KindGroup, name}] = group.UID
	}
	o.Cliques = owned(o, all.Cliques, owners)
	o.Gangs = owned(o, all.Gangs, owners)
	o.Services = owned(o, all.Services, owners)
	o.Roles = owned(o, all.Roles, owners)
	o.Bindings = owned(o, all.Bindings, owners)
	o.Autoscalers = owned(o, all.Autoscalers, owners)
	o.Domains = owned(o, all.Domains, owners)
	for name, clique := range o.Cliques {
		owners[owner{api.KindClique, name}] = clique.UID
	}
	o.Claims = owned(o, all.Claims, owners)
	for _, pod := range all.Pods {
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && ref.Kind == api.KindClique {
			o.Pods[ref.Name] = append(o.Pods[ref.Name], pod)
		}
	}
	return o
}

type owner struct{ kind, name string }

func owned[T client.Object](o *Observed, objects []T, owners map[owner]types.UID) map[string]T {
	byName := map[string]T{}
	for _, obj := range objects {
		ref := metav1.GetControllerOfNoCopy(obj)
		if ref == nil {
			// Whatever has one of these labels is not the set's own child.
			if labels := obj.GetLabels(); labels[api.LabelGroup] == "" && labels[api.LabelClique] == "" && !kube.Deleting(obj) {
				o.Orphans = append(o.Orphans, obj)
			}
			continue
		}
		switch uid, known := owners[owner{ref.Kind, ref.Name}]; {
		case known && uid == ref.UID:
			byName[obj.GetName()] = obj
		case known || ref.Kind == api.KindGroup:
			o.Leftovers = append(o.Leftovers, obj)
		}
	}
	return byName
}
