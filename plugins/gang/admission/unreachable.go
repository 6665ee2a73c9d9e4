package admission

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// deletions holds the pods that are being deleted, by the gang that their label names, which may refer to their successors by now.
type deletions map[key]sets.Set[*pod]

func gangKeyOf(pod *corev1.Pod) key {
	return key{Namespace: pod.Namespace, Name: pod.Labels[podspec.LabelGang]}
}

func (d deletions) add(p *pod) {
	if name := gangKeyOf(p.Object); name.Name != "" && kube.Deleting(p.Object) {
		if d[name] == nil {
			d[name] = sets.New[*pod]()
		}
		d[name].Insert(p)
	}
}

func (d deletions) remove(p *pod) {
	if name := gangKeyOf(p.Object); d[name].Has(p) && d[name].Delete(p).Len() == 0 {
		delete(d, name)
	}
}

// noticeUnreachable has a gang evaluated if such a pod of it is on a node that is not ready.
func (m *Model) noticeUnreachable(p *pod) {
	if g := m.gangs[gangKeyOf(p.Object)]; g != nil && kube.Deleting(p.Object) && m.refusals.notReady.Has(p.Object.Spec.NodeName) {
		m.dirty.Insert(g)
	}
}

// abandonUnreachable deletes the pods whose end no kubelet will confirm. Should the node be only cut off, they still run.
func (m *Model) abandonUnreachable(g *gang, now time.Time) {
	pods := m.deletions[client.ObjectKeyFromObject(g.object)].UnsortedList()
	slices.SortFunc(pods, func(a, b *pod) int { return kube.ComparePods(a.Object, b.Object) })
	for _, p := range pods {
		object := p.Object
		node, grace := m.capacity.nodes[key{Name: object.Spec.NodeName}], ptr.Deref(object.DeletionGracePeriodSeconds, 0)
		if node == nil || !tainted(node, corev1.TaintNodeUnreachable) || grace == 0 || kube.Paused(object) {
			continue
		}
		excess := max(grace-int64(MaxGracePeriod/time.Second), 0)
		if due := time.Unix(object.DeletionTimestamp.Unix()-excess, 0).Add(BindTimeout); now.Before(due) {
			g.recheckAt(due)
			continue
		}
		g.ForceDelete = append(g.ForceDelete, object)
		g.recordRefusal(api.RefusedNode{
			Name: node.Name, Reason: api.RefusedUnreachable, AllGangs: true, Time: kube.Stamp(now),
			Message: "pod " + object.Name + " was stuck Terminating and has been deleted by force; it may still be running until the node is back or shut down",
		})
	}
}
