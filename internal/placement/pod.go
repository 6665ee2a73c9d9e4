package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// maxRepulsions bounds the work that one pod can cause, which grows with the square of
// their number, in the one search that all namespaces share. Its ports still keep others away.
const maxRepulsions = 256

// Volumes resolves the volume claims of pods.
type Volumes interface {
	// NodeAffinity returns the required node affinity of the volume bound to a
	// claim, or nil if it has none. If the claim is missing or unbound, bound
	// is false.
	NodeAffinity(namespace, claim string) (selector *corev1.NodeSelector, bound bool)
}

// Pod is a pod digested for the search. It is immutable, so it can be kept for
// as long as the object and its claims stay the same.
type Pod struct {
	// Object must not be modified.
	Object *corev1.Pod

	requests   amounts
	ports      []hostPort
	repulsions []repulsion
	// volumes are the nodes that can reach each bound volume and allocated claim.
	volumes  []*corev1.NodeSelector
	unjudged []string
	// demands is nil for a bound pod: there are many, and few are ever placed.
	demands *demands
}

// demands is what only a member of a gang needs.
type demands struct {
	rules *nodeRules
	shape string
}

// NewPod digests a pod as the API server stores it, with its defaults applied.
// With nil volumes, every claim counts as unbound.
func NewPod(pod *corev1.Pod, volumes Volumes) *Pod {
	p := &Pod{Object: pod, ports: hostPorts(pod)}
	p.requests = toAmounts(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}))
	p.requests[corev1.ResourcePods] = 1
	p.unjudged = unjudgedRules(&pod.Spec)
	if terms := antiAffinity(pod); len(p.ports)+len(terms) <= maxRepulsions {
		for _, port := range p.ports {
			p.repulsions = append(p.repulsions, port.repulsion())
		}
		p.repulsions = append(p.repulsions, terms...)
	} else {
		p.unjudged = append(p.unjudged, fmt.Sprintf("more than %d host ports and anti-affinity terms", maxRepulsions))
	}
	p.resolveClaims(volumes)
	if pod.Spec.NodeName == "" {
		p.demands = p.asMember()
	}
	return p
}

// Unjudged returns, as noun phrases, the rules of the pod that the search
// cannot judge and so does not enforce.
func (p *Pod) Unjudged() []string {
	return slices.Clone(p.unjudged)
}

// Shape is equal for pods with the same requests and rules, so a gang fails
// wherever another of the same shapes has failed. The exception is a failure
// marked [Shortfall.LabelsMatter]: a shape leaves labels out, because they
// differ from pod to pod and only anti-affinity can see them.
func (p *Pod) Shape() string {
	return p.asMember().shape
}

func (p *Pod) asMember() *demands {
	if p.demands != nil {
		return p.demands
	}
	rules := newNodeRules(p.Object, p.volumes)
	shape := fmt.Append(nil, p.requests, rules.key) // fmt sorts a map by key.
	for _, r := range p.repulsions {
		shape = fmt.Appendf(shape, "%q%t", r.key, r.repels(p))
	}
	return &demands{rules: rules, shape: string(shape)}
}

func (p *Pod) resolveClaims(volumes Volumes) {
	for i := range p.Object.Spec.Volumes {
		volume := &p.Object.Spec.Volumes[i]
		if volume.Ephemeral != nil {
			p.unjudged = append(p.unjudged, "the ephemeral volume "+volume.Name)
		}
		claim := volume.PersistentVolumeClaim
		if claim == nil {
			continue
		}
		var selector *corev1.NodeSelector
		var bound bool
		if volumes != nil {
			selector, bound = volumes.NodeAffinity(p.Object.Namespace, claim.ClaimName)
		}
		if !bound {
			p.unjudged = append(p.unjudged, "the unbound volume claim "+claim.ClaimName)
		} else if selector != nil {
			p.volumes = append(p.volumes, selector)
		}
	}
}

func unjudgedRules(spec *corev1.PodSpec) []string {
	var rules []string
	if a := spec.Affinity; a != nil {
		if a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
			rules = append(rules, "required pod affinity")
		}
		if a.PodAntiAffinity != nil &&
			slices.ContainsFunc(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, needsNamespaceLabels) {
			rules = append(rules, "pod anti-affinity with a namespace selector")
		}
	}
	if slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	}) {
		rules = append(rules, "a topology spread constraint")
	}
	if len(spec.ResourceClaims) > 0 {
		rules = append(rules, unjudgedClaim)
	}
	return rules
}
