package integration

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestAJobLeavesTheOrphansOfAnotherKindAlone(t *testing.T) {
	t.Parallel()
	set := func(w *world) client.Object { return w.server("j", 2, 1, "") }
	torch := func(w *world) client.Object { return w.torchTrainer("j", 2, 1, "") }
	for name, kinds := range map[string][2]func(*world) client.Object{"a set": {torch, set}, "a PyTorchJob": {set, torch}} {
		t.Run(name, func(t *testing.T) {
			w := withAgent(t)
			w.addNodes(1)
			first, namesake := kinds[0](w), kinds[1](w)
			w.create(first)
			pods := w.starts(first, 2)
			var services corev1.ServiceList
			w.eventually("the job has Services", func() error {
				w.list(&services)
				return want("it has", len(services.Items) > 0, true)
			})
			orphans := append(kube.Objects(services.Items), get[gangapi.PodGang](w, gangOf(first)))
			w.must(w.Client.Delete(w.Context(), first, client.PropagationPolicy("Orphan")))
			w.vanishes("j", kube.Copy(first))

			w.create(namesake)
			w.eventually("the namesake's gang runs", func() error {
				var gang gangapi.PodGang
				return errors.Join(w.tryGet(gangOf(namesake), &gang), want("phase", gang.Status.Phase, gangapi.PhaseRunning))
			})
			for _, orphan := range orphans {
				now := kube.Copy(orphan)
				now.SetOwnerReferences(nil)
				w.must(w.tryGet(orphan.GetName(), now))
				w.must(errors.Join(want(kube.Ref(orphan), now.GetUID(), orphan.GetUID()), same("the owners of "+kube.Ref(orphan), now.GetOwnerReferences(), nil)))
			}
			for _, pod := range pods {
				now := get[corev1.Pod](w, pod.Name)
				w.must(errors.Join(want("pod "+pod.Name, now.UID, pod.UID), want("it is being deleted", kube.Deleting(now), false)))
			}
		})
	}
}
