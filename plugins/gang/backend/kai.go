package backend

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

const (
	kaiGroup     = "scheduling.run.ai"
	kaiScheduler = "kai-scheduler"
)

// kai is the KAI scheduler, whose subgroups nest and pack as a gang's do.
type kai struct{}

func (kai) kind() (schema.GroupVersionKind, string) {
	return schema.GroupVersionKind{Group: kaiGroup, Version: "v2alpha2", Kind: "PodGroup"}, "install the KAI scheduler"
}

func (kai) translate(g gang) (group, error) {
	queue, err := podspec.QueueOf(g)
	if err != nil {
		return group{}, problem(err.Error())
	}
	topology := g.Annotations[api.AnnotationTopologyName]
	if g.binding != nil {
		topology, _ = kaiTopologyOf(g.binding)
	}
	constraint := func(pack api.PackConstraint) fields {
		if pack == (api.PackConstraint{}) || topology == "" {
			return nil
		}
		return set(fields{"topology": topology, "requiredTopologyLevel": pack.Required, "preferredTopologyLevel": pack.Preferred})
	}

	var subgroups []any
	parents := map[string]string{}
	for _, config := range g.Spec.TopologyConstraintGroupConfigs {
		for _, name := range config.PodGroupNames {
			if other, taken := parents[name]; taken {
				return group{}, problemf("pod group %s is in both %s and %s, and a KAI subgroup has one parent; list it once", name, other, config.Name)
			}
			parents[name] = config.Name
		}
		subgroups = append(subgroups, set(fields{
			"name": config.Name, "minSubGroup": int64(len(config.PodGroupNames)), "topologyConstraint": constraint(packOf(config.TopologyConstraint)),
		}))
	}
	for _, role := range g.Spec.PodGroups {
		if slices.ContainsFunc(role.Slices, func(s api.Slice) bool { return packOf(s.TopologyConstraint).Required != "" }) {
			return group{}, problemf("pod group %s has slices, which the back end kai does not support; make each slice a pod group of its own", role.Name)
		}
		subgroups = append(subgroups, set(fields{
			"name": role.Name, "minMember": int64(role.MinReplicas), "parent": parents[role.Name], "topologyConstraint": constraint(packOf(role.TopologyConstraint)),
		}))
	}
	// The gang's own constraint is the narrower, where it has one.
	whole := packOf(cmp.Or(g.Spec.TopologyConstraint, g.Spec.ReplicaTopologyConstraint))
	whole.Required = cmp.Or(whole.Required, packOf(g.Spec.ReplicaTopologyConstraint).Required)

	spec := fields{"minMember": g.minimum(), "priorityClassName": g.Spec.PriorityClassName, "topologyConstraint": constraint(whole), "subGroups": subgroups}
	if err := addKAISettings(spec, g, whole); err != nil {
		return group{}, err
	}
	return group{
		spec: spec,
		// KAI moves a group between queues and node pools by itself.
		initialSpec: fields{"queue": queue},
		theirLabels: []string{podspec.KeyKAIQueue, podspec.LabelKAINodePool},
	}, nil
}

// addKAISettings adds what the job says in KAI's own terms, since KAI's pod grouper is turned off.
func addKAISettings(spec fields, g gang, whole api.PackConstraint) error {
	switch value := cmp.Or(g.Annotations[podspec.KeyKAIPreemptibility], g.Labels[podspec.KeyKAIPreemptibility]); value {
	case "", "preemptible", "non-preemptible":
		spec["preemptibility"] = value
	default:
		return problemf("label %s is %q; make it preemptible or non-preemptible, or remove it", podspec.KeyKAIPreemptibility, value)
	}
	topology := g.Annotations[podspec.AnnotationKAITopology]
	required, preferred := g.Annotations[podspec.AnnotationKAIRequiredLevel], g.Annotations[podspec.AnnotationKAIPreferredLevel]
	switch {
	case g.Annotations[podspec.AnnotationKAISegmentLevel] != "":
		return problemf("annotation %s is not supported; remove it, and pack a role or a scaling group instead", podspec.AnnotationKAISegmentLevel)
	case required != "" && topology == "":
		return problemf("annotation %s needs annotation %s, which names KAI's Topology", podspec.AnnotationKAIRequiredLevel, podspec.AnnotationKAITopology)
	case required != "" && whole != api.PackConstraint{}:
		return problemf("the job is packed both by Grove's settings and by annotation %s; remove one", podspec.AnnotationKAIRequiredLevel)
	case topology != "" && whole == api.PackConstraint{}:
		spec["topologyConstraint"] = set(fields{"topology": topology, "requiredTopologyLevel": required, "preferredTopologyLevel": preferred})
	}
	return nil
}

// check makes sure that KAI knows all that it takes to honour the required constraints.
func (kai) check(_ context.Context, _ client.Reader, g gang) error {
	key := g.requiredKey()
	if key == "" {
		return nil
	}
	if g.binding == nil {
		return problemf("the gang requires all its pods to be on nodes with the same %s, and KAI needs a ClusterTopologyBinding for that label; create one, and name it in the gang's annotation %s",
			key, api.AnnotationTopologyName)
	}
	statuses := g.binding.Status.SchedulerTopologyStatuses
	i := slices.IndexFunc(statuses, func(s topologyapi.SchedulerTopologyStatus) bool { return s.SchedulerName == kaiScheduler })
	switch {
	case g.binding.Status.ObservedGeneration != g.binding.Generation:
		return errTooEarly
	case i < 0:
		return problemf("the gang requires all its pods to be on nodes with the same %s, but %s", key, kaiTopologyNotServed)
	case !statuses[i].InSync:
		return problemf("the gang requires all its pods to be on nodes with the same %s, but %s", key, statuses[i].Message)
	}

	base, replicaKey := g.Labels[api.LabelBaseGang], packOf(g.Spec.ReplicaTopologyConstraint).Required
	for _, pod := range g.gated {
		// A replacement may be tied to the gang's running pods instead, which are beside the base gang.
		if base != "" && replicaKey != "" && !podspec.TiedToGang(&pod.Spec, base, replicaKey) && !podspec.TiedToGang(&pod.Spec, g.Name, replicaKey) {
			return problemf("pod %s has no affinity for the %s of gang %s, so KAI could place it elsewhere; delete the gang's pods so that they are recreated", pod.Name, replicaKey, base)
		}
	}
	return nil
}
