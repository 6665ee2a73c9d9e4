package admission

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// room is the cluster less what is bound, promised or held. During a pass it
// only fills, so a search that has failed once is not repeated for a thousand like gangs.
type room struct {
	// cluster is built on first use: most passes have nothing to place.
	cluster, ideal func() *placement.Cluster
	full, never    map[shapes]verdict
	// holding says that room is kept for a gang, and hopeless lists those for which that would not help.
	holding  bool
	hopeless map[shapes]bool

	now     time.Time
	lowest  func() int32
	leavers func() *leavers
	// vacated is the cluster of soon, and notSoon lists what does not fit there either.
	vacated *placement.Cluster
	notSoon map[shapes]bool
}

// shapes is equal for claims that the search cannot tell apart.
type shapes [sha256.Size]byte

func shapesOf(req placement.Request) shapes {
	sum := sha256.New()
	for _, pod := range req.Pods {
		sum.Write([]byte(pod.Shape()))
	}
	for _, pack := range req.Packs {
		sum.Write(fmt.Append(nil, pack))
	}
	return shapes(sum.Sum(nil))
}

// verdict is what a search said about some pods, kept for others of the same shapes.
type verdict struct {
	short *placement.Shortfall
	pods  []*placement.Pod
}

// about returns the shortfall, if any, with the name of the matching one of these pods:
// the first gang may be another namespace's.
func (v verdict) about(pods []*placement.Pod) *placement.Shortfall {
	if v.short == nil {
		return nil
	}
	short := *v.short
	if i := slices.IndexFunc(v.pods, func(pod *placement.Pod) bool { return pod.Object.Name == short.Pod }); i >= 0 {
		short.Pod = pods[i].Object.Name
	}
	return &short
}

func newRoom(s Snapshot, gangs []*gang) *room {
	r := &room{full: map[shapes]verdict{}, never: map[shapes]verdict{}, hopeless: map[shapes]bool{}, notSoon: map[shapes]bool{}, now: s.Now}
	r.lowest = sync.OnceValue(func() int32 { return lowestPriority(s.Pods) })
	r.leavers = sync.OnceValue(func() *leavers { return findLeavers(s) })
	r.cluster = sync.OnceValue(func() *placement.Cluster { return occupied(s, gangs) })
	r.ideal = sync.OnceValue(func() *placement.Cluster { return r.cluster().Ideal(tiedToNode) })
	return r
}

func occupied(s Snapshot, gangs []*gang) *placement.Cluster {
	// Anybody can annotate a pod, so only a gang's members are believed.
	promised := map[*placement.Pod]string{}
	for _, g := range gangs {
		maps.Copy(promised, g.promised)
	}
	cluster := placement.NewCluster(s.Nodes)
	for _, pod := range s.Pods {
		switch object := pod.Object; {
		case kube.PodFinished(object):
		case object.Spec.NodeName != "":
			cluster.Add(pod, object.Spec.NodeName)
		case promised[pod] != "":
			cluster.Add(pod, promised[pod])
		case object.Status.NominatedNodeName != "" && !podspec.Gated(&object.Spec):
			cluster.Add(pod, object.Status.NominatedNodeName)
		}
	}
	return cluster
}

// tiedToNode picks the pods that even an empty cluster has. A Node owns its static pods.
func tiedToNode(pod *placement.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod.Object)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func (r *room) place(req placement.Request) ([]string, *placement.Shortfall) {
	key, pods := shapesOf(req), req.Pods
	if v, known := r.full[key]; known {
		return nil, v.about(pods)
	}
	nodes, short := r.cluster().Place(req)
	if short != nil && !short.LabelsMatter {
		r.full[key] = verdict{short, pods}
	}
	return nodes, short
}

func (r *room) take(pods []*placement.Pod, nodes []string) {
	for i, pod := range pods {
		r.cluster().Add(pod, nodes[i])
		if r.vacated != nil {
			r.vacated.Add(pod, nodes[i])
		}
	}
}

// neverFits returns what the pods would lack even in an empty cluster, or nil.
func (r *room) neverFits(req placement.Request) *placement.Shortfall {
	key, pods := shapesOf(req), req.Pods
	if v, known := r.never[key]; known {
		return v.about(pods)
	}
	_, short := r.ideal().Place(req)
	if short != nil && short.GaveUp {
		short = nil
	}
	if short == nil || !short.LabelsMatter {
		r.never[key] = verdict{short, pods}
	}
	return short
}
