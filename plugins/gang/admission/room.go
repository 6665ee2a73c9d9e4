package admission

import (
	"crypto/sha256"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
)

// room is the cluster less what is bound, promised or held. During a pass it
// only fills, so a search that has failed once is not repeated for a thousand like gangs.
type room struct {
	// cluster is built on first use: most passes have nothing to place.
	cluster, ideal func() *placement.Cluster
	full           map[shapes]*placement.Shortfall
	never          map[shapes]*placement.Shortfall
	// holding says that room is kept for a gang, and hopeless lists those for which that would not help.
	holding  bool
	hopeless map[shapes]bool
}

// shapes is equal for claims that the search cannot tell apart.
type shapes [sha256.Size]byte

func shapesOf(pods []*placement.Pod) shapes {
	sum := sha256.New()
	for _, pod := range pods {
		sum.Write([]byte(pod.Shape()))
	}
	return shapes(sum.Sum(nil))
}

func newRoom(s Snapshot, gangs []*gang) *room {
	r := &room{full: map[shapes]*placement.Shortfall{}, never: map[shapes]*placement.Shortfall{}, hopeless: map[shapes]bool{}}
	r.cluster = sync.OnceValue(func() *placement.Cluster { return occupied(s, gangs) })
	r.ideal = sync.OnceValue(func() *placement.Cluster { return r.cluster().Ideal(tiedToNode) })
	return r
}

func occupied(s Snapshot, gangs []*gang) *placement.Cluster {
	// Anybody can annotate a pod, so only a gang's members are believed.
	promised := map[*placement.Pod]string{}
	for _, g := range gangs {
		for _, pod := range g.members(released) {
			if promise, ok := promiseOf(pod.Object); ok {
				promised[pod] = promise.node
			}
		}
	}
	cluster := placement.NewCluster(s.Nodes)
	for _, pod := range s.Pods {
		switch object := pod.Object; {
		case kube.PodFinished(object):
		case object.Spec.NodeName != "":
			cluster.Add(pod, object.Spec.NodeName)
		case promised[pod] != "":
			cluster.Add(pod, promised[pod])
		case object.Status.NominatedNodeName != "":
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

func (r *room) place(pods []*placement.Pod) ([]string, *placement.Shortfall) {
	key := shapesOf(pods)
	if short := r.full[key]; short != nil {
		return nil, short
	}
	nodes, short := r.cluster().Place(placement.Request{Pods: pods})
	// A sentence about a particular pod would be wrong for the next gang.
	if short != nil && reusable(short) {
		r.full[key] = short
	}
	return nodes, short
}

func reusable(short *placement.Shortfall) bool {
	return !short.LabelsMatter && short.Resource != ""
}

func (r *room) take(pods []*placement.Pod, nodes []string) {
	for i, pod := range pods {
		r.cluster().Add(pod, nodes[i])
	}
}

// neverFits returns what the pods would lack even in an empty cluster, or nil.
func (r *room) neverFits(pods []*placement.Pod) *placement.Shortfall {
	key := shapesOf(pods)
	if short, known := r.never[key]; known {
		return short
	}
	_, short := r.ideal().Place(placement.Request{Pods: pods})
	if short != nil && short.GaveUp {
		short = nil
	}
	if short == nil || reusable(short) {
		r.never[key] = short
	}
	return short
}
