// Package plan works out what a PodCliqueSet's children and statuses should be.
// It is pure: the reconciler applies the difference, and the job commands draw it.
package plan

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Labelled holds the objects whose labels say that they are part of a set.
type Labelled struct {
	Groups   []*api.PodCliqueScalingGroup
	Cliques  []*api.PodClique
	Gangs    []*gangapi.PodGang
	Pods     []*corev1.Pod
	Services []*corev1.Service
	Roles    []*rbacv1.Role
	Bindings []*rbacv1.RoleBinding
}

// Observed holds the children that a set really owns, by name.
type Observed struct {
	Groups   map[string]*api.PodCliqueScalingGroup
	Cliques  map[string]*api.PodClique
	Gangs    map[string]*gangapi.PodGang
	Services map[string]*corev1.Service
	Roles    map[string]*rbacv1.Role
	Bindings map[string]*rbacv1.RoleBinding
	// Pods go by the UID of their clique.
	Pods map[types.UID][]*corev1.Pod
	// Leftovers belonged to an earlier set or group of the same name, and still
	// hold names that we need. The garbage collector would get to them, but later.
	Leftovers []client.Object
}

// Observe sorts labelled objects by their owner references, since anybody can copy a label.
func Observe(set *api.PodCliqueSet, all Labelled) *Observed {
	o := &Observed{Pods: map[types.UID][]*corev1.Pod{}}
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
	for _, pod := range all.Pods {
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
			o.Pods[ref.UID] = append(o.Pods[ref.UID], pod)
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
