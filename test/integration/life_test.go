package integration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// shareNodes lets all of a set's pods fit on one node.
func shareNodes(set *api.PodCliqueSet) *api.PodCliqueSet {
	for i := range set.Spec.Template.Cliques {
		set.Spec.Template.Cliques[i].Spec.PodSpec.Containers[0].Resources.Limits = nil
	}
	return set
}

// byHand leaves it to the test to make a set's pods ready, so that it can hold an update at any step.
func byHand(set *api.PodCliqueSet) *api.PodCliqueSet {
	for i := range set.Spec.Template.Cliques {
		set.Spec.Template.Cliques[i].Annotations = map[string]string{manualStatus: "manual"}
	}
	return set
}

func imageOf(version int) string { return fmt.Sprintf("registry.example/app:%d", version) }

// release gives some roles of the set "s" another image.
func (w *world) release(version int, roles ...string) {
	w.Helper()
	edit(w, "s", func(set *api.PodCliqueSet) {
		for _, role := range roles {
			set.Spec.Template.Clique(role).Spec.PodSpec.Containers[0].Image = imageOf(version)
		}
	})
}

// roleName relies on role names without dashes.
func roleName(pod *corev1.Pod) string {
	clique := pod.Labels[api.LabelClique]
	return clique[strings.LastIndex(clique, "-")+1:]
}

// startPods plays the kubelet for every pod of "s" that has a node.
func (w *world) startPods() {
	w.Helper()
	for _, pod := range w.pods("s") {
		if pod.Annotations[manualStatus] != "" && pod.Spec.NodeName != "" && !kube.PodReady(pod) && !kube.PodFinished(pod) {
			patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, pod.UID)
			// The pod may be gone by now, and the next round finds its successor.
			_ = w.Client.Status().Patch(w.Context(), pod, client.RawPatch(types.StrategicMergePatchType, patch))
		}
	}
}

// serves waits until "s" has so many pods, all ready and with their roles' images, and its status says that no update is running.
func (w *world) serves(count int) map[string]*corev1.Pod {
	w.Helper()
	var pods map[string]*corev1.Pod
	w.converges(fmt.Sprintf("s serves with %d current pods", count), func() error {
		w.startPods()
		set := get[api.PodCliqueSet](w, "s")
		pods = w.pods("s")
		errs := []error{want("pods", len(pods), count), want("updated replicas", set.Status.UpdatedReplicas, set.Spec.Replicas)}
		if observed := set.Status.ObservedGeneration; observed == nil || *observed != set.Generation {
			errs = append(errs, errors.New("the spec has not been observed"))
		}
		if progress := set.Status.UpdateProgress; progress != nil && (progress.UpdateEndedAt == nil || len(progress.CurrentlyUpdating) > 0) {
			errs = append(errs, errors.New("the update has not ended"))
		}
		for name, pod := range pods {
			errs = append(errs, want(name+" ready", kube.PodReady(pod), true),
				want(name+" image", pod.Spec.Containers[0].Image, set.Spec.Template.Clique(roleName(pod)).Spec.PodSpec.Containers[0].Image))
		}
		return errors.Join(errs...)
	})
	return pods
}

// replaced lists the hostnames whose pod is another than before, or gone.
func replaced(before, after map[string]*corev1.Pod) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(host string) bool {
		return after[host] != nil && after[host].UID == before[host].UID
	})
}

func hostsWith(pods map[string]*corev1.Pod, parts ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pods)), func(host string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(host, part) })
	})
}

func (w *world) lose(pods ...*corev1.Pod) {
	w.Helper()
	for _, pod := range pods {
		w.must(kube.Delete(w.Context(), w.Client, pod))
	}
}

// moment is the pods of a namespace that were not being deleted, just after one change.
type moment []*corev1.Pod

// ready counts a clique's ready pods.
func (m moment) ready(clique string) (count int) {
	for _, pod := range m {
		if pod.Labels[api.LabelClique] == clique && kube.PodReady(pod) {
			count++
		}
	}
	return count
}

// wholeCopies counts the replicas of a group of tenPods that have their b and so many c ready.
func (m moment) wholeCopies(group string, c int) (count int) {
	for i := range 8 {
		if name := fmt.Sprintf("%s-%d", group, i); m.ready(name+"-b") >= 1 && m.ready(name+"-c") >= c {
			count++
		}
	}
	return count
}

// history is every state that a namespace's pods go through, which polling would miss.
type history struct {
	w       *world
	mu      sync.Mutex
	moments []moment
	// marker is the name of the last marking pod that was seen.
	marker string
}

func (w *world) recordHistory() *history {
	w.Helper()
	var list corev1.PodList
	w.list(&list)
	live := map[types.UID]*corev1.Pod{}
	for _, pod := range kube.Pointers(list.Items) {
		if !kube.Deleting(pod) {
			live[pod.UID] = pod
		}
	}
	from := &client.ListOptions{Namespace: w.ns, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	events, err := w.Client.Watch(w.Context(), &corev1.PodList{}, from)
	w.must(err)
	w.Cleanup(events.Stop)
	h := &history{w: w}
	go func() {
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			h.mu.Lock()
			if live[pod.UID] = pod; event.Type == watch.Deleted || kube.Deleting(pod) || kube.JobOf(pod) == "" {
				delete(live, pod.UID)
			}
			if kube.JobOf(pod) == "" {
				h.marker = pod.Name
			}
			h.moments = append(h.moments, slices.Collect(maps.Values(live)))
			h.mu.Unlock()
		}
	}()
	return h
}

// take returns the moments since the last call. A marking pod proves that none is still on its way.
func (h *history) take() []moment {
	h.w.Helper()
	marker := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "marker-"}, Spec: h.w.podSpec(0)}
	marker.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "test.grove.io/never"}}
	h.w.create(marker)
	var moments []moment
	h.w.eventually("the watch has caught up", func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.marker == marker.Name {
			moments, h.moments = h.moments, nil
		}
		return want("the last marker", h.marker, marker.Name)
	})
	for _, m := range moments {
		hosts := map[string]bool{}
		for _, pod := range m {
			if hosts[pod.Spec.Hostname] {
				h.w.Fatalf("two pods had the hostname %s at once", pod.Spec.Hostname)
			}
			hosts[pod.Spec.Hostname] = true
		}
	}
	return moments
}

// lowest is the least value that a measure took.
func lowest(moments []moment, measure func(moment) int) int {
	least := measure(moments[0])
	for _, m := range moments {
		least = min(least, measure(m))
	}
	return least
}
