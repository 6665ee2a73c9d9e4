package placement

import (
	"fmt"
	"slices"
	"strconv"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// maxTerms bounds the work that one pod can cause, which grows with the square of
// their number, in the one search that all namespaces share. Its ports still keep others away.
const maxTerms = 256

// Pod is a pod digested for the search. It is immutable, so it can be kept for
// as long as the object and its claims stay the same.
type Pod struct {
	// Object must not be modified.
	Object *corev1.Pod

	requests requests
	ports    []hostPort
	terms    []podTerm
	// affinity and spreads bind only the pod itself, so one that is bound has none.
	affinity *affinity
	spreads  []spreadConstraint
	service  serviceID
	// namespace has the labels of the pod's, if they are known.
	namespace   map[string]string
	demands     []Demand
	holds       []hold
	problem     string
	fingerprint uint64
	// labelBits lets most terms reject the pod without a look at its object.
	labelBits uint64
	// keys is zero for a bound pod: there are many, and few are ever placed.
	keys memberKeys
}

// memberKeys are equal for pods with the same node rules, and with the same [Pod.Shape] but for their holds.
type memberKeys struct{ rules, shape unique.Handle[string] }

// NewPod digests a pod as the API server stores it, with its defaults applied.
func NewPod(pod *corev1.Pod, demands ...Demand) *Pod {
	p := &Pod{Object: pod, requests: podRequests(pod), ports: hostPorts(pod)}
	p.service = serviceOf(pod, p.requests)
	if terms := podTerms(pod); len(p.ports)+len(terms)+len(pod.Spec.TopologySpreadConstraints) <= maxTerms {
		for _, port := range p.ports {
			p.terms = append(p.terms, port.term())
		}
		p.terms = append(p.terms, terms...)
		if pod.Spec.NodeName == "" {
			p.affinity, p.spreads = affinityOf(pod), spreadConstraints(pod)
		}
	} else {
		p.problem = fmt.Sprintf("has more than %d host ports, pod affinity terms and spread constraints in all, which is Grove's limit", maxTerms)
	}
	for _, d := range demands {
		p.addDemand(d)
	}
	return p.finish()
}

// finish computes what follows from the other fields.
func (p *Pod) finish() *Pod {
	p.fingerprint, p.labelBits, p.keys = p.computeFingerprint(), labelBits(p.Object.Labels), memberKeys{}
	if p.Object.Spec.NodeName == "" {
		p.keys = p.memberKeys()
	}
	return p
}

// Named returns the digest of a pod that differs only in its name. The two share
// all that their objects point to, labels included.
func (p *Pod) Named(name string) *Pod {
	named := *p
	named.Object = new(*p.Object)
	named.Object.Name = name
	named.fingerprint = named.computeFingerprint()
	return &named
}

// Overlap returns an occupant for a node that has two groups of pods which never run at the same time.
// Its requests are negative, so that the three together request as much of each resource as the larger group.
func Overlap(first, second []*Pod) *Pod {
	sum := func(pods []*Pod) (all requests) {
		for _, p := range pods {
			for _, r := range p.requests {
				all.set(r.name, min(all.of(r.name)+r.amount, kube.MaxValue))
			}
		}
		return all
	}
	overlap, other := &Pod{Object: &corev1.Pod{}}, sum(second)
	for _, r := range sum(first) {
		if both := min(r.amount, other.of(r.name)); both > 0 {
			overlap.requests = append(overlap.requests, request{r.name, -both})
		}
	}
	overlap.fingerprint = overlap.computeFingerprint()
	return overlap
}

// WithNodeRules returns the digest of a pod with another node selector or other tolerations. Change must replace them, not modify them.
func (p *Pod) WithNodeRules(change func(*corev1.PodSpec)) *Pod {
	changed := *p
	changed.Object = new(*p.Object)
	change(&changed.Object.Spec)
	return changed.finish()
}

// AwaitsPeers reports whether the scheduler may refuse the pod on its node until other members have been bound.
func (p *Pod) AwaitsPeers() bool {
	return p.affinity != nil || slices.ContainsFunc(p.spreads, func(c spreadConstraint) bool { return c.checkedByScheduler() })
}

// coupled reports whether other pods can make a node fit for the pod, and not only unfit.
func (p *Pod) coupled() bool {
	return p.affinity != nil || slices.ContainsFunc(p.spreads, func(c spreadConstraint) bool { return c.required })
}

// topologyKeys returns the labels that the pod's node must have.
func (p *Pod) topologyKeys() (keys []string) {
	if p.affinity != nil {
		keys = append(keys, p.affinity.topologyKeys...)
	}
	for i := range p.spreads {
		if c := &p.spreads[i]; c.required && !c.onlyUnderPin {
			keys = append(keys, c.topologyKey)
		}
	}
	return keys
}

// Shape is equal for pods with the same requests and rules, so a gang fails
// wherever another of the same shapes has failed. The exception is a failure
// marked [Shortfall.LabelsMatter]: a shape leaves labels out, because they
// differ from pod to pod and only affinity, anti-affinity and spread can see them.
func (p *Pod) Shape() string {
	shape := p.memberKeys().shape.Value()
	if len(p.holds) > 0 {
		shape += fmt.Sprint(p.holds)
	}
	return shape
}

func (p *Pod) memberKeys() memberKeys {
	if p.keys != (memberKeys{}) {
		return p.keys
	}
	rules, shape := nodeRulesKey(p), make([]byte, 0, 512)
	for _, r := range p.requests {
		shape = strconv.AppendInt(append(append(shape, r.name...), '='), r.amount, 10)
		shape = append(shape, ' ')
	}
	for _, term := range p.terms {
		shape = strconv.AppendBool(strconv.AppendQuote(shape, term.key), term.matches(p))
	}
	if p.affinity != nil {
		shape = strconv.AppendQuote(shape, p.affinity.key)
	}
	for i := range p.spreads {
		shape = strconv.AppendQuote(shape, p.spreads[i].key)
	}
	for i := range p.demands {
		if d := &p.demands[i]; d.Filter != nil || d.Key != "" {
			shape = strconv.AppendBool(strconv.AppendQuote(append(shape, d.Reason...), d.Key), d.Filter != nil)
		}
	}
	return memberKeys{unique.Make(string(rules)), unique.Make(string(append(shape, rules...)))}
}
