package integration

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestAReplacementKeepsItsQuota(t *testing.T) {
	t.Parallel()
	// Each case has a job of two pods use the whole quota, and replaces them while jobs of both kinds wait that one pod's share would start.
	for name, tc := range map[string]struct {
		job     func(w *world, class string) client.Object
		replace func(w *world, pod *corev1.Pod)
	}{
		"a training job loses its pods, one after the other": {
			func(w *world, class string) client.Object { return w.torchTrainer("s", 2, 4, class) },
			func(w *world, pod *corev1.Pod) { w.lose(pod) },
		},
		"a kubelet ends each pod before it removes it": {
			func(w *world, class string) client.Object { return w.torchTrainer("s", 2, 4, class) },
			(*world).endAsKubelet,
		},
		"a set is updated": {
			func(w *world, class string) client.Object { return w.server("s", 2, 4, class) },
			func(w *world, _ *corev1.Pod) { w.release(2, "w") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withAgent(t)
			w.addNodes(2)
			running, low := tc.job(w, w.priorityClass(10000)), w.priorityClass(-100)
			w.limitTo(gpuQuota, "8")
			// The waiting jobs are the older ones: a quota for their class bars them until the other runs.
			bar := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "bar"}, Spec: corev1.ResourceQuotaSpec{
				Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")},
				ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
					{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{low}},
				}},
			}}
			w.create(bar)
			w.eventually("the bar is counted", func() error { return want("resources", len(get[corev1.ResourceQuota](w, "bar").Status.Used), 1) })
			waiting := []client.Object{w.torchTrainer("eval", 1, 4, low), w.server("demo", 1, 4, low)}
			w.create(waiting...)
			for _, job := range waiting {
				w.jobSays(job, gangapi.ReasonOverQuota)
				w.outlast(job)
			}
			w.create(running)
			old := w.starts(running, 2)
			w.must(w.Client.Delete(w.Context(), bar))
			for _, job := range waiting {
				w.jobSays(job, gangapi.ReasonWaitingForQuota)
			}

			for name, pod := range old {
				tc.replace(w, pod)
				w.eventually(name+" is replaced", func() error {
					for _, job := range waiting {
						w.must(want("pods of the waiting job "+job.GetName(), len(w.podsOfJob(job)), 0))
					}
					now := w.podsOfJob(running)[name]
					return want("it has a ready successor", now != nil && now.UID != pod.UID && kube.PodReady(now), true)
				})
			}
			w.starts(running, 2, waiting...)
			created, _ := w.podChurn()
			w.must(want("pods created, which are the running job's and their replacements", created, 4))

			w.must(w.Client.Delete(w.Context(), running))
			for _, job := range waiting {
				w.starts(job, 1)
			}
		})
	}
}

// The metrics count the gangs of the whole cluster, so the next two tests run alone, under an agent of their own.

func TestQuotaGoesByPriorityAndThenAge(t *testing.T) {
	w := onDemand(t)
	agent := w.leadingAgent()
	w.addNodes(2)
	low, high := w.priorityClass(-100), w.priorityClass(1000)
	w.limitTo(gpuQuota, "8")
	running := w.server("running", 1, 8, high)
	w.create(running)
	w.starts(running, 1)

	// Neither the names nor the kinds are in the order of the queue.
	oldest, older, young := w.server("a-low", 1, 8, low), w.torchTrainer("z-high", 1, 8, high), w.server("m-high", 1, 8, high)
	large := w.tfTrainer("large", 2, 8, high)
	w.create(large, oldest)
	w.outlast(oldest)
	w.create(older)
	w.outlast(older)
	w.create(young)

	t.Run("all give the same reason", func(t *testing.T) {
		w := w.in(t)
		w.allAgree(agent, map[client.Object]gangapi.Reason{
			oldest: gangapi.ReasonWaitingForQuota, older: gangapi.ReasonWaitingForQuota, young: gangapi.ReasonWaitingForQuota, large: gangapi.ReasonOverQuota,
		})
		gangs, _ := w.queueTab()
		w.must(same("the order of the Queue tab", slices.DeleteFunc(gangs, func(gang string) bool { return gang == gangOf(large) }),
			[]string{gangOf(older), gangOf(young), gangOf(oldest)}))
	})
	w.startInOrder(running, older, young, oldest)
}

func TestAWaitingGangHoldsNoQuota(t *testing.T) {
	w := onDemand(t)
	agent := w.leadingAgent()
	w.addNodes(2)
	running, crowded := w.server("running", 1, 8, ""), w.torchTrainer("crowded", 2, 8, "")
	w.create(running)
	w.starts(running, 1)
	w.create(crowded)
	w.jobSays(crowded, gangapi.ReasonWaitingForCapacity)
	w.must(want("gated pods before there is a quota", len(w.podsOfJob(crowded)), 2))

	// Any one of the three waiting jobs would leave too little for the next.
	w.limitTo(gpuQuota, "24")
	never, unmounted := w.torchTrainer("never", 1, 16, ""), w.server("unmounted", 2, 6, "")
	unmounted.Spec.Template.Cliques[0].Spec.PodSpec.Volumes = []corev1.Volume{
		{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}}},
	}
	w.create(never, unmounted)
	w.waitsWithoutPods(crowded, gangapi.ReasonWaitingForCapacity)
	w.allAgree(agent, map[client.Object]gangapi.Reason{
		crowded: gangapi.ReasonWaitingForCapacity, never: gangapi.ReasonNeverFits, unmounted: gangapi.ReasonMisconfigured,
	})
	w.usesQuota(gpuQuota, "8")

	small := w.server("small", 1, 8, "")
	w.create(small)
	w.starts(small, 1)
	w.must(errors.Join(w.Client.Delete(w.Context(), small), w.Client.Delete(w.Context(), running)))
	w.starts(crowded, 2)
	w.usesQuota(gpuQuota, "16")
}

func TestAJobThatNeverFitsBlocksNobodyOnDemand(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	w.limitTo(gpuQuota, "32")
	never, small := w.torchTrainer("never", 2, 16, ""), w.torchTrainer("small", 1, 8, "")
	w.submit(never)
	w.submit(small)
	w.must(errors.Join(want("pods of the job that never fits", len(w.podsOfJob(never)), 0), want("pods of the other", len(w.podsOfJob(small)), 1)))
	w.starts(small, 1)
	w.waitsWithoutPods(never, gangapi.ReasonNeverFits)
}
