package provision

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// site is a gang's need, and all else that its placeholders depend on.
type site struct {
	gang *api.PodGang
	need need
	// placed lists the members that have a node, and those of the base gang.
	placed []placedPod
	// nodeLabels are the keys that some node has. It is empty for a gang without a required pack.
	nodeLabels sets.Set[string]
	// volumes has the node affinity of each bound claim, and devices what each claim template asks for.
	volumes map[string]*corev1.NodeSelector
	devices map[string]resourcev1.DeviceClaim
	// deviceResources are the extended resources that a DeviceClass backs.
	deviceResources sets.Set[corev1.ResourceName]
	// unattended says that no agent will be there to delete the placeholders.
	unattended bool
}

type placedPod struct {
	// group is ofBase for a pod of the base gang.
	group              int
	labels, nodeLabels map[string]string
}

const ofBase = -1

// survey reads from the cache.
func (r *reconciler) survey(ctx context.Context, g *api.PodGang, n need) (*site, error) {
	s := &site{
		gang: g, need: n, nodeLabels: sets.New[string](), volumes: map[string]*corev1.NodeSelector{}, devices: map[string]resourcev1.DeviceClaim{},
		deviceResources: sets.New[corev1.ResourceName](), unattended: r.env.OnDemand,
	}
	var errs []error
	// What does not exist is left empty.
	get := func(namespace, name string, into client.Object) {
		errs = append(errs, client.IgnoreNotFound(r.env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)))
	}
	base := &api.PodGang{}
	get(g.Namespace, g.Labels[api.LabelBaseGang], base)
	for _, of := range []*api.PodGang{g, base} {
		groups, err := members.Of(ctx, r.env.Client, of)
		errs = append(errs, err)
		for i, pods := range groups {
			if of == base {
				i = ofBase
			}
			for _, pod := range pods {
				if node := (&corev1.Node{}); pod.Spec.NodeName != "" && !kube.Deleting(pod) {
					get("", pod.Spec.NodeName, node)
					s.placed = append(s.placed, placedPod{group: i, labels: pod.Labels, nodeLabels: node.Labels})
				}
			}
		}
	}
	for _, set := range n {
		for _, volume := range set.sample.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil {
				claim, bound := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
				get(g.Namespace, source.ClaimName, claim)
				if get("", claim.Spec.VolumeName, bound); bound.Spec.NodeAffinity != nil {
					s.volumes[source.ClaimName] = bound.Spec.NodeAffinity.Required
				}
			}
		}
		for _, claim := range set.sample.Spec.ResourceClaims {
			template := &resourcev1.ResourceClaimTemplate{}
			if get(g.Namespace, ptr.Deref(claim.ResourceClaimTemplateName, ""), template); template.Name != "" {
				s.devices[template.Name] = template.Spec.Spec.Devices
			}
		}
	}

	var classes resourcev1.DeviceClassList
	errs = append(errs, r.env.Client.List(ctx, &classes))
	for _, class := range classes.Items {
		s.deviceResources.Insert(corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, "")), corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name))
	}
	if len(requiredPacks(&g.Spec)) > 0 {
		var nodes corev1.NodeList
		errs = append(errs, r.env.Client.List(ctx, &nodes))
		for i := range nodes.Items {
			s.nodeLabels.Insert(slices.Collect(maps.Keys(nodes.Items[i].Labels))...)
		}
	}
	return s, errors.Join(errs...)
}
