package admission

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// gang is a PodGang with its pods, and the decision as it takes shape.
type gang struct {
	Decision
	groups []group
	// base is the gang named by api.LabelBaseGang, if that exists.
	base *gang
	// replica lists a base gang and all that name it, this one included.
	replica  *[]*gang
	writable bool
	// missing counts the references without a pod.
	missing int
	// failed counts the members that have failed, and are about to be replaced unless their job ends.
	failed int
	// reserved says that the queue has set room aside for the minimum without releasing it.
	reserved bool
	// evicted says that members were chosen in this pass to make way for another gang.
	evicted bool
	// promised holds the node of each member that we released. A pod that is
	// about to be deleted keeps its entry: until it is gone the scheduler may bind it.
	promised map[*placement.Pod]string
}

// group is the pods of one role, by how far they have come.
type group struct {
	name    string
	minimum int
	// bound pods have a node, or had one and have finished.
	bound []*placement.Pod
	// released pods have lost our gate and have no node yet.
	released []*placement.Pod
	// gated pods wait for us alone, and are in order of hostname, so that a minimum includes rank 0.
	gated []*placement.Pod
	// held pods wait for somebody else as well.
	held []*placement.Pod
}

// lacks is how many more of the group's pods must be released for its minimum.
func (r *group) lacks() int {
	return max(r.minimum-len(r.bound)-len(r.released), 0)
}

// assemble finds each gang's members. A pod belongs to the oldest gang of its own namespace that names it.
func assemble(objects []*api.PodGang, pods []*placement.Pod) []*gang {
	unclaimed := make(map[types.NamespacedName]*placement.Pod, len(pods))
	for _, pod := range pods {
		if !kube.Deleting(pod.Object) {
			unclaimed[types.NamespacedName{Namespace: pod.Object.Namespace, Name: pod.Object.Name}] = pod
		}
	}
	var gangs []*gang
	byName := make(map[types.NamespacedName]*gang, len(objects))
	for _, object := range byAge(objects) {
		g := &gang{Decision: Decision{Gang: object, Status: *object.Status.DeepCopy()}, promised: map[*placement.Pod]string{}}
		for _, spec := range object.Spec.PodGroups {
			r := group{name: spec.Name, minimum: int(max(spec.MinReplicas, 0))}
			for _, ref := range spec.PodReferences {
				key := types.NamespacedName(ref)
				if pod := unclaimed[key]; pod != nil && ref.Namespace == object.Namespace {
					delete(unclaimed, key)
					g.enlist(&r, pod)
				} else {
					g.missing++
				}
			}
			slices.SortFunc(r.gated, func(a, b *placement.Pod) int { return kube.ComparePods(a.Object, b.Object) })
			g.groups = append(g.groups, r)
		}
		gangs = append(gangs, g)
		byName[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = g
	}
	replicas := make(map[types.NamespacedName]*[]*gang, len(gangs))
	for _, g := range gangs {
		g.base = byName[types.NamespacedName{Namespace: g.Gang.Namespace, Name: g.Gang.Labels[api.LabelBaseGang]}]
		key := types.NamespacedName{Namespace: g.Gang.Namespace, Name: cmp.Or(g.Gang.Labels[api.LabelBaseGang], g.Gang.Name)}
		g.replica = cmp.Or(replicas[key], new([]*gang))
		*g.replica, replicas[key] = append(*g.replica, g), g.replica
	}
	return gangs
}

func (g *gang) enlist(r *group, pod *placement.Pod) {
	spec := &pod.Object.Spec
	if pod.Object.Status.Phase == corev1.PodFailed {
		g.failed++
	}
	promise, promised := promiseOf(pod.Object)
	if promised {
		g.promised[pod] = promise.node
	}
	switch {
	case promised && promise.attempt < g.Status.Rollbacks && g.Status.WholeSince == nil && !kube.Paused(pod.Object):
		// A rollback was recorded and then interrupted.
		g.Delete = append(g.Delete, pod.Object)
	case spec.NodeName != "":
		r.bound = append(r.bound, pod)
	case !podspec.Gated(spec):
		r.released = append(r.released, pod)
	case len(spec.SchedulingGates) > 1 || kube.Paused(pod.Object):
		r.held = append(r.held, pod)
	default:
		r.gated = append(r.gated, pod)
	}
}

// members collects some of the pods of every group.
func (g *gang) members(pick func(*group) []*placement.Pod) []*placement.Pod {
	var pods []*placement.Pod
	for i := range g.groups {
		pods = append(pods, pick(&g.groups[i])...)
	}
	return pods
}

func bound(r *group) []*placement.Pod    { return r.bound }
func released(r *group) []*placement.Pod { return r.released }
func gated(r *group) []*placement.Pod    { return r.gated }
func held(r *group) []*placement.Pod     { return r.held }
func ungated(r *group) []*placement.Pod  { return slices.Concat(r.bound, r.released) }

// forMinimum picks the gated pods that complete the minimum, and extras the rest.
func forMinimum(r *group) []*placement.Pod { return r.gated[:min(r.lacks(), len(r.gated))] }
func extras(r *group) []*placement.Pod     { return r.gated[min(r.lacks(), len(r.gated)):] }

// whole reports whether the minimum has nodes now.
func (g *gang) whole() bool {
	return !slices.ContainsFunc(g.groups, func(r group) bool { return len(r.bound) < r.minimum })
}

// assured reports whether the minimum has nodes, is on its way to them, or has room set aside.
func (g *gang) assured() bool {
	return g.reserved || g.Admitted || !slices.ContainsFunc(g.groups, func(r group) bool { return r.lacks() > 0 })
}

// afresh reports whether the gang has lost every node, and its stored status does not say so yet.
func (g *gang) afresh() bool {
	return g.Gang.Status.WholeSince != nil && g.Status.WholeSince == nil
}

// awaitsBase reports whether the claim would start a scaled gang whose base has no nodes.
func (g *gang) awaitsBase(c claim) bool {
	starting := g.Status.WholeSince == nil && c.class != halfReleased
	return starting && g.Gang.Labels[api.LabelBaseGang] != "" && (g.base == nil || !g.base.whole())
}

// onTrial reports whether the scheduler is choosing nodes for members that could not be judged.
func (g *gang) onTrial() bool {
	return g.InFlight && slices.ContainsFunc(g.members(released), func(pod *placement.Pod) bool {
		promise, _ := promiseOf(pod.Object)
		return promise.notJudged != ""
	})
}

// priority is the highest that the API server gave to any waiting member.
func (g *gang) priority() int32 {
	highest := int32(math.MinInt32)
	for _, pod := range g.members(gated) {
		highest = max(highest, priorityOf(pod))
	}
	return highest
}

// delegated says why the gang's gates are lifted without a search for room, or returns nil.
func (g *gang) delegated() *Wait {
	if backend := g.Gang.Labels[api.LabelBackend]; backend != "" {
		return &Wait{Reason: api.ReasonOtherScheduler, Message: "placing the pods is left to the back end " + backend}
	}
	for _, pod := range g.members(func(r *group) []*placement.Pod { return slices.Concat(r.gated, r.released) }) {
		if name := pod.Object.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
			return &Wait{Reason: api.ReasonOtherScheduler, Message: "the pods name the scheduler " + name + ", and placing them is left to it"}
		}
	}
	if g.Gang.Annotations[api.AnnotationAdmission] == api.AdmissionOff {
		return &Wait{Reason: api.ReasonNotJudged, Message: api.AnnotationAdmission + " is off, so the scheduler places the pods one by one"}
	}
	return nil
}
