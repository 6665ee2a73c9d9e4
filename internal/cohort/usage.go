package cohort

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Pair is what quota is given for: a resource in a flavor.
type Pair struct {
	Flavor   string
	Resource corev1.ResourceName
}

// Amount is some of a pair: CPU in thousandths of a core, and all else in whole units.
type Amount struct {
	Pair
	Value int64
}

// Usage has each pair at most once, in order.
type Usage []Amount

// Unlimited is beyond any quota. Larger amounts are cut to it, so that no sum of a tree's can wrap around.
const Unlimited = kube.MaxValue

// UsageOf reads quantities by flavor, as a PodGang's status has them.
func UsageOf(byFlavor map[string]corev1.ResourceList) (usage Usage) {
	for flavor, list := range byFlavor {
		for name, q := range list {
			usage = usage.With(Pair{flavor, name}, kube.ValueOf(name, q))
		}
	}
	return usage
}

// ByFlavor is the inverse of UsageOf.
func (u Usage) ByFlavor() (byFlavor map[string]corev1.ResourceList) {
	for _, a := range u {
		if byFlavor == nil {
			byFlavor = map[string]corev1.ResourceList{}
		}
		if byFlavor[a.Flavor] == nil {
			byFlavor[a.Flavor] = corev1.ResourceList{}
		}
		byFlavor[a.Flavor][a.Resource] = kube.QuantityOf(a.Resource, a.Value)
	}
	return byFlavor
}

func (u Usage) find(pair Pair) (int, bool) {
	return slices.BinarySearchFunc(u, pair, func(a Amount, b Pair) int {
		return cmp.Or(cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.Resource, b.Resource))
	})
}

// Has reports whether any of the pair is used.
func (u Usage) Has(pair Pair) bool {
	_, found := u.find(pair)
	return found
}

// Of returns how much of the pair is used.
func (u Usage) Of(pair Pair) int64 {
	if at, found := u.find(pair); found {
		return u[at].Value
	}
	return 0
}

// With adds an amount. Like append, it may change the receiver.
func (u Usage) With(pair Pair, value int64) Usage {
	at, found := u.find(pair)
	switch {
	case value <= 0:
	case found:
		u[at].Value = min(u[at].Value+value, Unlimited)
	default:
		u = slices.Insert(u, at, Amount{pair, value})
	}
	return u
}

// Plus adds count times another usage. Like append, it may change the receiver.
func (u Usage) Plus(other Usage, count int) Usage {
	if u == nil && count > 0 {
		u = slices.Grow(u, len(other))
	}
	for _, a := range other {
		if count > 0 {
			u = u.With(a.Pair, min(a.Value, Unlimited/int64(count)+1)*int64(count))
		}
	}
	return u
}
