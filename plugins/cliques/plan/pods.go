package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

const suffixLength = 5

// Slot is a pod that is yet to be created.
type Slot struct {
	Name  string
	Index int
}

// Survey fills in each clique's Pods with those that exist, in order of index.
func (l *Layout) Survey() {
	for _, c := range l.Cliques {
		c.Pods = nil
		if live := l.Observed.Cliques[c.Name]; live != nil {
			c.Pods = slices.DeleteFunc(slices.Clone(l.Observed.Pods[live.UID]), func(pod *corev1.Pod) bool { return kube.Deleting(pod) })
			slices.SortFunc(c.Pods, kube.ComparePods)
		}
	}
}

// PlanPods decides which pods each clique keeps, deletes and creates.
func (l *Layout) PlanPods() {
	l.Survey()
	for _, c := range l.Cliques {
		if !l.Frozen(c) {
			l.dropSurplus(c)
			l.fillSlots(c)
		}
	}
}

func (l *Layout) dropSurplus(c *Clique) {
	candidates := c.Pods
	slices.SortFunc(candidates, func(a, b *corev1.Pod) int { return l.compareWorth(c, b, a) })
	c.Pods = nil
	indices := map[int]bool{}
	for _, pod := range candidates {
		index := podIndex(pod)
		// An outdated pod that never ran is no loss, and the edit may be what it was waiting for.
		stale := !l.Current(c, pod) && pod.Spec.NodeName == ""
		if !kube.Paused(pod) && (stale || indices[index] || len(c.Pods) >= int(c.Size)) {
			c.Doomed = append(c.Doomed, pod)
			continue
		}
		indices[index] = true
		c.Pods = append(c.Pods, pod)
	}
}

// compareWorth orders pods by how much it would hurt to lose them. Among equals the highest index goes, which leaves no gaps.
func (l *Layout) compareWorth(c *Clique, a, b *corev1.Pod) int {
	worth := func(pod *corev1.Pod) []bool {
		return []bool{
			!kube.PodFinished(pod), pod.Spec.NodeName != "", pod.Status.Phase == corev1.PodRunning, kube.PodReady(pod), l.Current(c, pod),
		}
	}
	return cmp.Or(
		slices.CompareFunc(worth(a), worth(b), compareBool),
		cmp.Compare(podIndex(b), podIndex(a)),
		b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
		cmp.Compare(a.Name, b.Name),
	)
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// fillSlots names the missing pods. A name follows from the clique's UID, the
// index and the names in use, so a create that is repeated cannot make a second pod.
func (l *Layout) fillSlots(c *Clique) {
	live := l.Live(c)
	names, indices := map[string]bool{}, map[int]bool{}
	for _, pod := range l.Observed.Pods[live.UID] {
		names[pod.Name] = true
	}
	for _, pod := range c.Pods {
		indices[podIndex(pod)] = true
	}
	for index := 0; len(c.Pods)+len(c.Missing) < int(c.Size); index++ {
		for incarnation := 0; !indices[index]; incarnation++ {
			name := c.Name + "-" + digest(fmt.Sprintf("%s/%d/%d", live.UID, index, incarnation), suffixLength)
			if !names[name] {
				names[name], indices[index] = true, true
				c.Missing = append(c.Missing, Slot{Name: name, Index: index})
			}
		}
	}
}

func podIndex(pod *corev1.Pod) int {
	index, err := strconv.Atoi(pod.Labels[api.LabelPodIndex])
	if err != nil {
		return -1
	}
	return index
}

// Current reports whether the pod was made from the template that its clique has now.
func (l *Layout) Current(c *Clique, pod *corev1.Pod) bool {
	return pod.Labels[api.LabelTemplateHash] == l.Observed.Cliques[c.Name].Labels[api.LabelTemplateHash]
}

// ForMinimum returns the missing pods that the clique's minimum lacks.
func (c *Clique) ForMinimum() []Slot {
	return c.Missing[:min(max(int(c.Minimum)-len(c.Pods), 0), len(c.Missing))]
}

// Record moves pods that have been created from Missing to Pods.
func (l *Layout) Record(created []*corev1.Pod) {
	byName := map[string]*corev1.Pod{}
	for _, pod := range created {
		byName[pod.Name] = pod
	}
	for _, c := range l.Cliques {
		c.Missing = slices.DeleteFunc(c.Missing, func(slot Slot) bool {
			pod := byName[slot.Name]
			if pod != nil {
				c.Pods = append(c.Pods, pod)
			}
			return pod != nil
		})
	}
}

// NewPods builds the pods for some of a clique's slots. The image is the init container's.
func (l *Layout) NewPods(c *Clique, slots []Slot, image string) []*corev1.Pod {
	if len(slots) == 0 {
		return nil
	}
	live := l.Live(c)
	shared := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       live.Namespace,
			Labels:          kube.Merge(live.Labels, map[string]string{api.LabelClique: c.Name}),
			Annotations:     kube.Without(live.Annotations, kube.AnnotationInherited, corev1.LastAppliedConfigAnnotation),
			OwnerReferences: kube.OwnedBy(live, api.GroupVersion().WithKind(api.KindClique)),
		},
		Spec: *live.Spec.PodSpec.DeepCopy(),
	}
	shared.Spec.Subdomain = c.Replica.Name
	podspec.AddGate(&shared.Spec)
	podspec.PrependEnv(&shared.Spec,
		corev1.EnvVar{Name: "GROVE_PCS_NAME", Value: l.Set.Name},
		corev1.EnvVar{Name: "GROVE_PCS_INDEX", Value: itoa(c.Replica.Index)},
		corev1.EnvVar{Name: "GROVE_PCLQ_NAME", Value: c.Name},
		corev1.EnvVar{Name: "GROVE_HEADLESS_SERVICE", Value: c.Replica.Name + "." + live.Namespace + ".svc.cluster.local"},
		podspec.EnvFromLabel("GROVE_PCLQ_POD_INDEX", api.LabelPodIndex),
	)
	l.addWaiter(&shared.Spec, c, image)

	pods := make([]*corev1.Pod, len(slots))
	for i, slot := range slots {
		pod := shared.DeepCopy()
		pod.Name = slot.Name
		pod.Labels[api.LabelPodIndex] = strconv.Itoa(slot.Index)
		pod.Spec.Hostname = c.Name + "-" + strconv.Itoa(slot.Index)
		pods[i] = pod
	}
	return pods
}
