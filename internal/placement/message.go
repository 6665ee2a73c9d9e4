package placement

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubectl-grove/grove/internal/kube"
)

// maxExclusions keeps the sentence short where each node has its own taint.
const maxExclusions = 4

// String returns one lower-case sentence without a full stop. It names no pod
// outside the gang, so anyone who can see the gang may read it.
func (s *Shortfall) String() string {
	var clauses []string
	for i, d := range s.Domains {
		last := i == len(s.Domains)-1
		others := "its other pods"
		if d.Reason != "" {
			others = "the pods that share its " + d.Reason.noun()
			if !d.Anchored {
				clauses = append(clauses, "its pods must be together for their "+d.Reason.noun())
			}
		}
		switch {
		case last && s.cause == unlabelled && d.Anchored:
			return strings.Join(append(clauses, fmt.Sprintf("must join %s, whose nodes lack the label %s", others, d.Key)), ": ")
		case last && s.cause == unlabelled:
			return strings.Join(append(clauses, "no node that accepts pod "+s.Pod+phraseNoLabel+d.Key), ": ")
		case d.Anchored && d.Key == "":
			clauses = append(clauses, fmt.Sprintf("must join %s on node %s", others, d.Value))
		case d.Anchored:
			clauses = append(clauses, fmt.Sprintf("must join %s in %s=%s", others, d.Key, d.Value))
		default:
			clauses = append(clauses, phraseNoSingle+fmt.Sprintf("%s has enough capacity; the closest to fitting is %s", domainNoun(d.Key), d.Value))
		}
	}
	return strings.Join(append(clauses, s.numbers()), ": ")
}

func (s *Shortfall) numbers() string {
	switch {
	case s.cause == tooComplex:
		return fmt.Sprintf("its pods have more than %d different host ports, pod affinity terms and spread constraints, which is Grove's limit", maxSelectors)
	case s.Usable == 0 && len(s.Excluded) == 0:
		return phraseNoNodes
	case s.cause == noNodeAccepts:
		return phraseNoneAccepts + " " + s.Pod + ": " + s.exclusions(false)
	case len(s.Excluded) == 0:
		return s.lack()
	default:
		return s.lack() + "; " + s.exclusions(true)
	}
}

func (s *Shortfall) lack() string {
	free := "free"
	if s.Ideal {
		free = "allocatable"
	}
	nodes := plural(s.Usable, "the only usable node", fmt.Sprintf("the %d usable nodes", s.Usable))
	// Needs round up and supplies down, so that a shortage never reads as a tie.
	perPod, mostFree := s.number(s.PerPod, math.Ceil), s.number(s.MostFree, math.Floor)
	supply := s.number(s.Free, math.Floor)
	if supply == "1" || kube.InBytes(s.Resource) {
		supply += " is " + free
	} else {
		supply += " are " + free
	}

	switch s.cause {
	case podTooLarge:
		return fmt.Sprintf("pod %s needs %s on one node, and the most %s on any usable node is %s",
			s.Pod, s.withUnit(perPod), free, mostFree)
	case tooLittleFree:
		return fmt.Sprintf("needs %s, and %s on %s", s.withUnit(s.number(s.Needed, math.Ceil)), supply, nodes)
	case fragmented:
		limit := "no node has more than " + mostFree
		if s.MostFree.Cmp(s.PerPod) >= 0 {
			limit = fmt.Sprintf("there is room for %d of %d", s.Capacity, s.Pods)
		}
		return fmt.Sprintf("needs %s and %s, but fragmented across nodes: each pod needs %s on one node and %s",
			s.withUnit(s.number(s.Needed, math.Floor)), supply, perPod, limit)
	case tooFewPlaces:
		return fmt.Sprintf("only %d of the %d pods like %s %s on %s, limited by %s",
			s.Capacity, s.Pods, s.Pod, plural(s.Capacity, "fits", "fit"), nodes, s.limitedBy())
	}
	if s.GaveUp {
		return fmt.Sprintf("the search reached its limit before it found a way to fit all %d pods on %s", s.Pods, nodes)
	}
	if s.cause == packsCompete {
		return fmt.Sprintf("there is no way to fit all %d pods on %s at once with each group in one %s, though each group fits alone",
			s.Pods, nodes, strings.Join(s.keys, " or "))
	}
	if len(s.limits) > 0 {
		return fmt.Sprintf("there is no way to fit all %d pods on %s at once while satisfying %s", s.Pods, nodes, s.limitedBy())
	}
	return fmt.Sprintf("there is no way to fit all %d pods on %s at once, though each fits alone", s.Pods, nodes)
}

func domainNoun(key string) string { return cmp.Or(key, "node") }

// noun names the part of a pod that gives the reason.
func (r Reason) noun() string {
	switch r {
	case HostPort:
		return "host ports"
	case VolumeClaim:
		return "volumes"
	case DeviceClaim:
		return "devices"
	case PodAffinity:
		return "pod affinity"
	case TopologySpread:
		return "topology spread"
	default:
		return "anti-affinity"
	}
}

// detail is an aside to the reason.
func (e Exclusion) detail() string {
	if e.Detail == "" {
		return ""
	}
	return " (" + e.Detail + ")"
}

func (s *Shortfall) limitedBy() string {
	var limits []string
	for _, e := range s.limits {
		limits = append(limits, phraseLimitedBy+e.Reason.noun()+e.detail())
	}
	if len(limits) == 0 {
		for _, name := range s.insufficient {
			limits = append(limits, resourceNoun(name))
		}
	}
	return strings.Join(limits, " and ")
}

// exclusions lists the excluded nodes, as an aside after the usable ones or else
// as the whole story.
func (s *Shortfall) exclusions(aside bool) string {
	var clauses []string
	others := 0
	for i, e := range s.Excluded {
		if i >= maxExclusions {
			others += e.Nodes
			continue
		}
		subject := strconv.Itoa(e.Nodes)
		if aside && i == 0 {
			subject += plural(e.Nodes, " more node", " more nodes")
		}
		clauses = append(clauses, subject+" "+e.predicate(aside))
	}
	if others > 0 {
		clauses = append(clauses, fmt.Sprintf("%d %s ruled out for other reasons", others, plural(others, "is", "are")))
	}
	return strings.Join(clauses, ", ")
}

func (e Exclusion) predicate(aside bool) string {
	are, have, do := plural(e.Nodes, "is", "are"), plural(e.Nodes, "has", "have"), plural(e.Nodes, "does", "do")
	its := "its"
	if aside {
		its = "the pod's"
	}
	switch e.Reason {
	case NodeAffinity:
		return do + " not match " + its + phraseNodeAffinity
	case VolumeClaim, DeviceClaim:
		if e.Detail == "" {
			return "cannot reach " + its + " " + e.Reason.noun()
		}
		return "cannot provide " + its + " " + e.Reason.noun() + e.detail()
	case MissingLabel:
		return do + " not have" + phraseTopology + e.Detail
	case MissingFeature:
		return do + " not declare the feature " + e.Detail
	case PodAffinity:
		return do + " not match " + its + " pod affinity"
	case TopologySpread:
		return "would break " + its + " topology spread" + e.detail()
	case Cordon:
		return are + " cordoned"
	case Taint:
		return have + phraseTaint + e.Detail
	case AntiAffinity:
		return are + " ruled out by pod anti-affinity"
	case HostPort:
		return have + " " + its + " host port in use"
	default:
		return are + phraseShortOf + resourceNoun(corev1.ResourceName(e.Detail))
	}
}

// number writes CPU in cores, and bytes in a binary unit to two decimals.
func (s *Shortfall) number(q resource.Quantity, round func(float64) float64) string {
	value, suffix := q.AsApproximateFloat64(), ""
	switch {
	case s.Resource == corev1.ResourceCPU:
		return kube.Number(s.Resource, q)
	case kube.InBytes(s.Resource) && value >= 1<<30:
		value, suffix = round(value/(1<<30)*100)/100, "Gi"
	case kube.InBytes(s.Resource) && value > 0:
		value, suffix = round(value/(1<<20)*100)/100, "Mi"
	}
	return strconv.FormatFloat(value, 'f', -1, 64) + suffix
}

func (s *Shortfall) withUnit(number string) string {
	switch {
	case s.Resource == corev1.ResourceCPU || kube.InBytes(s.Resource):
		return kube.WithUnit(s.Resource, number)
	case s.Resource == corev1.ResourcePods && number == "1":
		return "1 pod slot"
	default:
		return number + " " + resourceNoun(s.Resource)
	}
}

func resourceNoun(name corev1.ResourceName) string {
	if class, implicit := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix); implicit {
		return class + " devices"
	}
	switch name {
	case corev1.ResourceCPU:
		return "CPU"
	case corev1.ResourcePods:
		return "pod slots"
	default:
		return string(name)
	}
}

func plural(count int, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}
