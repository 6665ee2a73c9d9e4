package api

import "k8s.io/apimachinery/pkg/util/validation/field"

// checkPodCounts bounds each factor before it multiplies them, so that the error
// names the number that is wrong and no product can overflow. Only the base gang
// is measured: it holds at least one copy of each group, and a scaled gang is one copy.
func (v *validator) checkPodCounts() {
	replicasPath := field.NewPath("spec", "replicas")
	if !v.checkCountFactors(replicasPath) {
		return
	}
	var baseGang, perReplica int64
	for i := range v.template.Cliques {
		clique := &v.template.Cliques[i]
		baseCopies, copies := int32(1), int32(1)
		if group := v.template.GroupOf(clique.Name); group != nil {
			copies = max(group.Size(), 0)
			baseCopies = max(min(group.BaseCopies(), copies), 0)
		}
		baseGang += int64(baseCopies) * int64(clique.Size())
		perReplica += int64(copies) * int64(clique.Size())
	}
	if baseGang > MaxPodsPerGang {
		v.forbidden(templatePath().Child("cliques"),
			"one gang would have %d pods, and the limit is %d; lower the cliques' replicas or the groups' minAvailable", baseGang, MaxPodsPerGang)
	}
	switch replicas := v.set.Spec.Replicas; {
	case perReplica > MaxPodsPerJob:
		v.forbidden(templatePath(), "one replica would have %d pods, and the limit for the whole set is %d; lower the replicas of cliques or groups", perReplica, MaxPodsPerJob)
	case perReplica*int64(replicas) > MaxPodsPerJob:
		v.invalid(replicasPath, replicas, "at %d pods each that makes %d pods, and the limit is %d; give at most %d, or use several sets",
			perReplica, perReplica*int64(replicas), MaxPodsPerJob, MaxPodsPerJob/perReplica)
	}
}

func (v *validator) checkCountFactors(replicasPath *field.Path) bool {
	fit := true
	check := func(path *field.Path, replicas, limit int32, whole string) {
		if replicas > limit {
			v.invalid(path, replicas, "a %s may have at most %d pods; lower it", whole, limit)
			fit = false
		}
	}
	check(replicasPath, v.set.Spec.Replicas, MaxPodsPerJob, "set")
	for i := range v.template.Cliques {
		check(cliquePath(i).Child("spec", "replicas"), v.template.Cliques[i].Size(), MaxPodsPerGang, "gang")
	}
	for i := range v.template.ScalingGroups {
		check(groupPath(i).Child("replicas"), v.template.ScalingGroups[i].Size(), MaxPodsPerJob, "set")
	}
	return fit
}
