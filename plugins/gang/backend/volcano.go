package backend

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/podspec"
)

const volcanoGroup = "scheduling.volcano.sh"

// volcano is Volcano 1.14 or later. It packs by HyperNodes, which node labels do not describe.
type volcano struct{}

func (volcano) kind() (schema.GroupVersionKind, string) {
	return schema.GroupVersionKind{Group: volcanoGroup, Version: "v1beta1", Kind: "PodGroup"}, "install Volcano 1.14 or later"
}

func (volcano) translate(g gang) (group, error) {
	queue, err := podspec.QueueOf(g)
	if err != nil {
		return group{}, problem(err.Error())
	}
	var policies []any
	for _, role := range g.Spec.PodGroups {
		// A subgroup cannot be empty.
		if role.MinReplicas > 0 {
			policies = append(policies, fields{
				"name":           role.Name,
				"labelSelector":  fields{"matchLabels": fields{podspec.LabelVolcanoSubgroup: role.Name}},
				"matchLabelKeys": []any{podspec.LabelVolcanoSubgroup},
				"subGroupSize":   int64(role.MinReplicas),
				"minSubGroups":   int64(1),
			})
		}
	}
	spec := fields{"minMember": g.minimum(), "queue": queue, "priorityClassName": g.Spec.PriorityClassName, "subGroupPolicy": policies}
	if resources := g.minResources(); len(resources) > 0 {
		spec["minResources"] = resources
	}
	network, err := volcanoNetwork(g)
	if len(network) > 0 {
		spec["networkTopology"] = network
	}
	return group{spec: spec}, cmp.Or(err, g.refusePacking())
}

// volcanoNetwork is how the job asks, in Volcano's own terms, to be packed by HyperNodes. It is empty if it does not.
func volcanoNetwork(g gang) (fields, error) {
	mode, tier := strings.ToLower(g.Annotations[podspec.AnnotationVolcanoTopologyMode]), g.Annotations[podspec.AnnotationVolcanoHighestTier]
	if mode != "" && mode != "hard" && mode != "soft" {
		return nil, problemf("annotation %s is %q; make it hard or soft", podspec.AnnotationVolcanoTopologyMode, mode)
	}
	if tier == "" {
		return set(fields{"mode": mode}), nil
	}
	highest, err := strconv.ParseInt(tier, 10, 32)
	if err != nil || highest < 0 {
		return nil, problemf("annotation %s is %q; make it the number of a tier", podspec.AnnotationVolcanoHighestTier, tier)
	}
	return fields{"mode": cmp.Or(mode, "hard"), "highestTierAllowed": highest}, nil
}

// check looks at the queue, since Volcano leaves a group in a bad one pending without a word on its pods.
func (v volcano) check(ctx context.Context, live client.Reader, g gang) error {
	name, err := podspec.QueueOf(g)
	if err != nil {
		return problem(err.Error())
	}
	kind, _ := v.kind()
	kind.Kind = "Queue"
	queue, err := read(ctx, live, kind, "", name)
	switch {
	case errors.Is(err, errNotServed):
		return nil
	case errors.Is(err, errNoObject):
		return problemf("Volcano has no queue %s; create it, or name another in the job's annotation %s", name, podspec.AnnotationVolcanoQueue)
	case err != nil:
		return err
	}
	if state, _, _ := unstructured.NestedString(queue.Object, "status", "state"); state != "Open" {
		return problemf("Volcano's queue %s is %s; open it, or name another in the job's annotation %s", name, cmp.Or(state, "not open yet"), podspec.AnnotationVolcanoQueue)
	}
	return nil
}
