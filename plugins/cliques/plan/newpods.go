package plan

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

func (l *Layout) newPod(c *Clique, slot workload.Slot, image string, handover podspec.Handover) *corev1.Pod {
	live, index := l.Live(c), strconv.Itoa(slot.Index)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: live.Namespace, Name: slot.Name,
			Labels:          kube.Merge(live.Labels, map[string]string{api.LabelClique: c.Name, api.LabelPodIndex: index}),
			Annotations:     kube.Without(live.Annotations, kube.AnnotationInherited, annotationAdopted, api.AnnotationTemplateReplicas, corev1.LastAppliedConfigAnnotation),
			OwnerReferences: kube.OwnedBy(live, api.GroupVersion().WithKind(api.KindClique)),
		},
		Spec: *live.Spec.PodSpec.DeepCopy(),
	}
	if failures := max(c.failures[slot.Index], c.sharedFailures); failures > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotationFailures, strconv.Itoa(failures))
	}
	pod.Spec.Hostname, pod.Spec.Subdomain = c.Name+"-"+index, c.Replica.Name
	podspec.AddGate(&pod.Spec)
	podspec.PrependEnv(&pod.Spec,
		corev1.EnvVar{Name: "GROVE_PCS_NAME", Value: l.Set.Name},
		corev1.EnvVar{Name: "GROVE_PCS_INDEX", Value: itoa(c.Replica.Index)},
		corev1.EnvVar{Name: "GROVE_PCLQ_NAME", Value: c.Name},
		corev1.EnvVar{Name: "GROVE_HEADLESS_SERVICE", Value: c.Replica.Name + "." + live.Namespace + ".svc.cluster.local"},
		podspec.EnvFromLabel("GROVE_PCLQ_POD_INDEX", api.LabelPodIndex),
	)
	l.addSharedClaims(&pod.Spec, c, slot.Index)
	// Last, since the init container needs neither the variables nor the devices.
	l.addWaiter(&pod.Spec, c, image)

	handover.MarkPod(pod, c.Gang.Name, c.Name)
	return pod
}
