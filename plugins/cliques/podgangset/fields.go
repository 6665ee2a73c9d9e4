package podgangset

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	inOrder  = "CliqueStartupTypeInOrder"
	anyOrder = "CliqueStartupTypeAnyOrder"

	// A PodGangSet asked for the best placement without naming a level of the network, so none can be derived.
	nameTheDomain = ", with a topology and one of its levels from kubectl grove topology list"
)

// keepStartOrder writes out the early shape's default.
func (c *conversion) keepStartOrder(template mapping, cliques int) {
	const key = "cliqueStartupType"
	if template.fields == nil || template.has(key) {
		return
	}
	template.fields[key] = inOrder
	if cliques > 1 {
		c.warn(template.oldPath.Child(key), "is set to "+inOrder+", its default at the time, so each clique waits for the one before; write "+anyOrder+" to start them together")
	}
}

func (c *conversion) dropSpread(parent mapping, key string) {
	if !isEmpty(parent.take(key)) {
		c.warn(parent.oldPath.Child(key), "has no counterpart and is left out, so replicas may share a domain; to keep pods apart, use podAntiAffinity in the podSpec")
	}
}

func isEmpty(value any) bool {
	list, isList := value.([]any)
	return value == nil || (isList && len(list) == 0)
}

// convertSchedulingPolicy dissolves schedulingPolicyConfig. Since the decoder
// will not see that, a misspelling within it is refused here.
func (c *conversion) convertSchedulingPolicy(template mapping) {
	const key = "schedulingPolicyConfig"
	policy := c.child(template, key)
	if value := template.take(key); value != nil && policy.fields == nil {
		c.errs = append(c.errs, field.TypeInvalid(policy.oldPath, value, `expected a mapping; write indented "key: value" lines without dashes`))
	}
	c.move(policy, "terminationDelay", template, "terminationDelay")
	c.dropPackStrategy(policy)
	if !isEmpty(policy.take("networkPackGroupConfigs")) {
		c.warn(policy.oldPath.Child("networkPackGroupConfigs"), "has no counterpart and is left out, so these cliques may be placed far apart; to keep them close, give them, their scaling group or the template "+
			"topologyConstraint: {topologyName: NAME, pack: {required: LEVEL}}"+nameTheDomain)
	}
	// These two stood here for a while before they moved to the spec.
	c.move(policy, "priorityClassName", template, "priorityClassName")
	c.dropSpread(policy, "gangSpreadConstraints")
	for _, unknown := range slices.Sorted(maps.Keys(policy.fields)) {
		c.errs = append(c.errs, field.Forbidden(policy.oldPath.Child(unknown), "unknown field; choose among terminationDelay, networkPackStrategy and networkPackGroupConfigs"))
	}
}

func (c *conversion) dropPackStrategy(policy mapping) {
	const key = "networkPackStrategy"
	switch path, strategy := policy.oldPath.Child(key), policy.take(key); strategy {
	case nil:
	case "BestEffort":
		c.warn(path, "has no counterpart and is left out; to prefer close placement, give the template topologyConstraint: {topologyName: NAME, pack: {preferred: LEVEL}}"+nameTheDomain)
	case "Strict":
		c.warn(path, "Strict has no counterpart and is NOT enforced, so the pods may start far apart rather than wait; to require close placement, give the template "+
			"topologyConstraint: {topologyName: NAME, pack: {required: LEVEL}}"+nameTheDomain)
	default:
		c.errs = append(c.errs, field.NotSupported(path, strategy, []string{"BestEffort", "Strict"}))
	}
}

// convertUpdateStrategy writes out no old default: a surge needs spare GPUs, which nobody asked for.
func (c *conversion) convertUpdateStrategy(spec mapping) {
	strategy := c.child(spec, "updateStrategy")
	if !strategy.has("rollingUpdateConfig") {
		strategy.take("rollingUpdateConfig")
		return
	}
	c.move(strategy, "rollingUpdateConfig", strategy, "rollingUpdate")
	pace := c.child(strategy, "rollingUpdate")
	for _, key := range []string{"maxUnavailable", "maxSurge"} {
		if pace.has(key) {
			c.warn(pace.oldPath.Child(key), "counted whole replicas of the set, and now counts the pods of each clique and the copies of each scaling group; check that the value still suits")
		}
	}
	if !pace.has("maxSurge") {
		c.warn(pace.oldPath.Child("maxSurge"), "defaulted to 1, and now to 0; set it to have new pods start before old ones stop")
	}
}

// convertMinimum splits minReplicas, which was the only lower limit that a clique could state.
func (c *conversion) convertMinimum(spec mapping) {
	minimum, origin := spec.fields["minReplicas"], spec.oldPath.Child("minReplicas")
	c.move(spec, "minReplicas", spec, "minAvailable")
	scaling := c.child(spec, "autoScalingConfig")
	if _, isCount := minimum.(int64); isCount && scaling.fields != nil && !scaling.has("minReplicas") {
		scaling.fields["minReplicas"] = minimum
		c.origins[scaling.newPath.Child("minReplicas").String()] = origin
		c.warn(origin, "becomes both minAvailable, the pods that must start together, and autoScalingConfig.minReplicas, the autoscaler's lower limit; write those two if they should differ")
	}
}
