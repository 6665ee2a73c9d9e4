package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// WantedGangs returns the job's one PodGang, if it should have pods. Finished replicas leave it, and take their share of the minimum along.
func (p *Plan) WantedGangs() []*gangapi.PodGang {
	if !p.Active() {
		return nil
	}
	handover, _ := api.Handover(p.Job, p.roles) // the job is valid
	scheduler := cmp.Or(handover.SchedulerName, p.roles[0].Template.Spec.SchedulerName, corev1.DefaultSchedulerName)
	gang := &gangapi.PodGang{
		ObjectMeta: p.childMeta(p.Job.GetName(), map[string]string{kube.LabelComponent: "podgang", gangapi.LabelSchedulerName: scheduler}),
		Spec:       gangapi.PodGangSpec{PriorityClassName: cmp.Or(handover.PriorityClassName, p.Job.Policy().Scheduling().PriorityClass)},
	}
	for _, role := range p.Roles {
		group := gangapi.PodGroup{Name: role.Name, MinReplicas: role.Minimum, PodReferences: []gangapi.NamespacedName{}}
		for _, slot := range role.In(Missing, Live, Leaving, Outdated) {
			group.PodReferences = append(group.PodReferences, gangapi.NamespacedName{Namespace: gang.Namespace, Name: slot.Name})
		}
		gang.Spec.PodGroups = append(gang.Spec.PodGroups, group)
	}

	annotations := kube.Without(p.Job.GetAnnotations(), "grove.io/", corev1.LastAppliedConfigAnnotation)
	own := kube.Merge(p.constrain(&gang.Spec), p.backendSettings(handover.Backend))
	for _, key := range []string{gangapi.AnnotationAdmission, podspec.AnnotationProvisioningClass} {
		if value, ok := p.Job.GetAnnotations()[key]; ok {
			annotations[key] = value
		}
	}
	labels, marks := handover.GangMarks()
	// Our own are inherited too, so that they go when the job's settings do.
	kube.Inherit(&gang.ObjectMeta, kube.Merge(kube.Without(p.Job.GetLabels(), "grove.io/"), labels), kube.Merge(annotations, marks, own))
	return []*gangapi.PodGang{gang}
}

// UpdateGang also drops the quota ticket once the minimum has come to exist some other way.
func (p *Plan) UpdateGang(live, wanted *gangapi.PodGang) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	if p.HasMinimum() {
		delete(live.Annotations, quota.AnnotationTicket)
	}
	live.Spec = wanted.Spec
}

// backendSettings are the gang's annotations for another scheduler's group object.
func (p *Plan) backendSettings(backend podspec.Backend) map[string]string {
	settings, policy := map[string]string{}, p.Job.Policy().Scheduling()
	if slices.ContainsFunc(p.Slots(Live), func(slot *Slot) bool { return podspec.BackendOf(slot.Pod) != backend }) {
		settings[gangapi.AnnotationBlocked] = "the job's scheduler has changed since its pods were made; run kubectl grove job restart to replace them"
	}
	if backend == podspec.Volcano || backend == podspec.Coscheduling {
		settings[gangapi.AnnotationMinResources] = gangapi.FormatResources(p.minResources())
	}
	if seconds := policy.ScheduleTimeoutSeconds; seconds != nil && backend == podspec.Coscheduling {
		settings[gangapi.AnnotationScheduleTimeout] = itoa(*seconds)
	}
	return settings
}

func (p *Plan) minResources() corev1.ResourceList {
	if given := p.Job.Policy().Scheduling().MinResources; len(given) > 0 {
		return given
	}
	sum := corev1.ResourceList{}
	for _, role := range p.Roles {
		pod := &corev1.Pod{Spec: role.Template.Spec}
		// The API server takes a limit for the request that is left out.
		needs := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
		for name, request := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
			needs[name] = request
		}
		for name, need := range needs {
			total := sum[name]
			total.Add(times(need, role.Minimum))
			sum[name] = total
		}
	}
	return sum
}

func times(q resource.Quantity, factor int32) resource.Quantity {
	q = q.DeepCopy()
	q.Mul(int64(factor))
	return q
}

// Topology returns the binding by which the job is packed, or else why there is none and what would give it one.
func (p *Plan) Topology() (binding *topologyapi.ClusterTopologyBinding, lack string) {
	name, all := p.Job.GetAnnotations()[api.AnnotationTopologyName], p.Observed.Topologies
	switch i := slices.IndexFunc(all, func(b topologyapi.ClusterTopologyBinding) bool { return b.Name == name }); {
	case i >= 0:
		return &all[i], ""
	case name != "":
		return nil, "ClusterTopologyBinding " + name + " does not exist; run kubectl grove topology create " + name + " --detect"
	case len(all) == 1:
		return &all[0], ""
	case len(all) == 0:
		return nil, "the cluster has no topology; run kubectl grove topology create default --detect"
	default:
		return nil, "the cluster has several topologies; name one in the job's annotation " + api.AnnotationTopologyName
	}
}

// PackKey returns the node label of a pack's level, or else why it has none.
func (p *Plan) PackKey(pack api.Pack) (key, lack string) {
	binding, lack := p.Topology()
	if binding == nil {
		return "", lack
	}
	if key = binding.Key(pack.Level); key == "" {
		lack = fmt.Sprintf("topology %s has no such level; choose among %s", binding.Name, strings.Join(binding.Domains(), ", "))
	}
	return key, lack
}

// Packs are the job's requests for closeness.
func (p *Plan) Packs() []api.Pack { return api.Packs(p.Job, p.roles) }

// constrain adds the packs to a gang's spec, whose pod groups are in the order of the roles.
// It returns the gang's annotations, which hold it back rather than let a requirement lapse.
func (p *Plan) constrain(spec *gangapi.PodGangSpec) map[string]string {
	annotations := map[string]string{}
	for _, pack := range p.Packs() {
		key, lack := p.PackKey(pack)
		if key == "" {
			if pack.Required {
				annotations[gangapi.AnnotationBlocked] = "it requires one " + pack.Level + ", and " + lack
			}
			continue
		}
		binding, _ := p.Topology()
		annotations[gangapi.AnnotationTopologyName] = binding.Name
		constraint := &spec.TopologyConstraint
		if pack.Role != nil {
			constraint = &spec.PodGroups[slices.Index(p.roles, pack.Role)].TopologyConstraint
		}
		if *constraint == nil {
			*constraint = &gangapi.TopologyConstraint{PackConstraint: &gangapi.PackConstraint{}}
		}
		if pack.Required {
			(*constraint).PackConstraint.Required = key
		} else {
			(*constraint).PackConstraint.Preferred = key
		}
	}
	return annotations
}
