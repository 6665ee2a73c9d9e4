package workload

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// podsPerPass lets a large job report progress and notice edits. A minimum is never split for it.
const podsPerPass = 512

// tier orders the creation of pods as the queue orders their release.
type tier int

const (
	baseMinimums tier = iota
	scaledMinimums
	extraPods
)

// creation makes the missing pods of one workload, in one pass.
type creation struct {
	client client.Client
	// quotas limit the namespace's pods, and unused is what the API server has left of them.
	quotas []*corev1.ResourceQuota
	unused quota.Cost
	// deferred says that pods are left for the next pass.
	deferred bool
	created  []*corev1.Pod
	errs     []error
}

func (c *creation) run(ctx context.Context, w Workload) {
	gangs := map[string]*Gang{}
	for now := baseMinimums; now <= extraPods; now++ {
		var pods []missingPod
		for i := range w.Gangs {
			g := &w.Gangs[i]
			gangs[g.Name] = g
			if w.Stored[g.Name] == nil || g.tier() != now || g.Base != "" && !gangs[g.Base].HasMinimum() {
				continue
			}
			if now == extraPods && g.awaitsKueue() || g.Base != "" && gangs[g.Base].awaitsKueue() {
				continue
			}
			budget := podsPerPass - len(c.created) - len(pods)
			if now > baseMinimums && w.BaseMinimumsOnly {
				budget = 0
			}
			for j, count := range c.allowed(g, w.Stored[g.Name], budget) {
				if count == 0 {
					continue
				}
				set := &g.PodSets[j]
				mark := w.kaiMarks(g, set)
				for _, slot := range set.Missing[:count] {
					pods = append(pods, missingPod{set, slot, mark})
				}
			}
		}
		w.dropMissing(c.create(ctx, pods))
	}
	// Where every pod is refused, the next pass must wait for its backoff.
	c.deferred = c.deferred && (len(c.created) > 0 || w.BaseMinimumsOnly)
}

type missingPod struct {
	set  *PodSet
	slot Slot
	mark func(*corev1.Pod)
}

// create adds the pods to their pod sets. A pass may make thousands, so each is built
// only when its turn comes, and what a template may fill is not kept of the reply.
func (c *creation) create(ctx context.Context, pods []missingPod) []*corev1.Pod {
	var mu sync.Mutex
	before := len(c.created)
	c.errs = append(c.errs, kube.Each(pods, func(missing missingPod) error {
		pod := missing.set.NewPod(missing.slot)
		missing.mark(pod)
		if err := c.client.Create(ctx, pod); err != nil {
			return kube.Refused("create", pod, err)
		}
		spec := &pod.Spec
		spec.InitContainers, spec.Containers = podspec.ForScheduling(spec.InitContainers), podspec.ForScheduling(spec.Containers)
		spec.Tolerations, spec.Affinity, spec.NodeSelector, spec.Volumes = nil, nil, nil, nil
		mu.Lock()
		defer mu.Unlock()
		c.created, missing.set.Pods = append(c.created, pod), append(slices.Clip(missing.set.Pods), pod)
		return nil
	}))
	return c.created[before:]
}

// tier is that of the pods which the gang needs next.
func (g *Gang) tier() tier {
	switch {
	case g.HasMinimum():
		return extraPods
	case g.Base != "":
		return scaledMinimums
	default:
		return baseMinimums
	}
}

func (w Workload) dropMissing(created []*corev1.Pod) {
	names := sets.New[string]()
	for _, pod := range created {
		names.Insert(pod.Name)
	}
	for _, g := range w.Gangs {
		for i := range g.PodSets {
			g.PodSets[i].Missing = kube.Filter(g.PodSets[i].Missing, func(slot Slot) bool { return !names.Has(slot.Name) })
		}
	}
}

// allowed returns how many missing pods of each pod set to create now: those of the minimum, or else the extras.
func (c *creation) allowed(g *Gang, stored *gangapi.PodGang, budget int) []int {
	counts, extras := make([]int, len(g.PodSets)), g.HasMinimum()
	for i := range g.PodSets {
		set := &g.PodSets[i]
		if set.NewPod == nil {
			continue
		}
		if counts[i] = len(set.Missing); !extras {
			counts[i] = min(counts[i], set.lacks())
		}
		if len(c.quotas) > 0 {
			counts[i] = min(counts[i], max(int(stored.Admitted()[set.Name])-len(set.Pods)-len(set.Blocked), 0))
		}
		if counts[i] > budget && (extras || budget <= 0) {
			counts[i], c.deferred = max(budget, 0), c.deferred || counts[i] > 0
		}
		if extras {
			budget -= counts[i]
		}
	}
	if len(c.quotas) > 0 && !c.charge(g, stored, counts) {
		return nil
	}
	return counts
}

// charge reports whether the API server has the quota yet that admission gave out, so that no minimum is created in part.
func (c *creation) charge(g *Gang, stored *gangapi.PodGang, counts []int) bool {
	var cost quota.Cost
	for i, count := range counts {
		if count < min(g.PodSets[i].lacks(), len(g.PodSets[i].Missing)) {
			return false
		}
		if count == 0 {
			continue
		}
		// Admission has named the group, so it is in the stored spec.
		at := slices.IndexFunc(stored.Spec.PodGroups, func(group gangapi.PodGroup) bool { return group.Name == g.PodSets[i].Name })
		if template := stored.Spec.Template(stored.Spec.PodGroups[at].PodTemplate); template != nil {
			cost = cost.Plus(quota.Of(template.Pod(stored.Namespace, ""), c.quotas), count)
		}
	}
	if shortage := cost.Exceeds(c.unused); shortage != nil {
		c.errs = append(c.errs, &Problem{Reason: ReasonWaitingForQuota, Code: CodeCreatePod, Message: "gang " + g.Name + ": " + shortage.Error()})
		return false
	}
	c.unused = c.unused.Plus(cost, -1)
	return true
}
