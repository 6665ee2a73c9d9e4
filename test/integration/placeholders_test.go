package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// placeholders returns those of one of the test's gangs.
func (w *world) placeholders(gang string) []*corev1.Pod {
	w.Helper()
	var list corev1.PodList
	w.must(w.Client.List(w.Context(), &list, client.InNamespace(kube.SystemNamespace), client.HasLabels{podspec.LabelPlaceholder}))
	return kube.Filter(kube.Pointers(list.Items), func(pod *corev1.Pod) bool { return pod.Annotations[podspec.LabelPlaceholder] == w.ns+"/"+gang })
}

// hasPlaceholders waits until a gang has exactly so many placeholders with a node, and so many that an autoscaler would add one for.
func (w *world) hasPlaceholders(gang string, bound, unschedulable int) {
	w.Helper()
	w.eventually(fmt.Sprintf("gang %s has %d placeholders bound and %d unschedulable", gang, bound, unschedulable), func() error {
		var got [3]int
		for _, pod := range w.placeholders(gang) {
			switch {
			case pod.Spec.NodeName != "":
				got[0]++
			case kube.PodUnschedulable(pod) != nil:
				got[1]++
			default:
				got[2]++
			}
		}
		return want("bound, unschedulable, others", got, [3]int{bound, unschedulable})
	})
}

// backdateAsking moves the times in a gang's record two hours back.
func (w *world) backdateAsking(gang string) {
	w.Helper()
	edit(w, gang, func(g *gangapi.PodGang) {
		const key = "grove.io/provisioning"
		var record map[string]any
		w.must(json.Unmarshal([]byte(g.Annotations[key]), &record))
		for _, field := range []string{"since", "retryAt"} {
			if record[field] != nil {
				record[field] = time.Now().Add(-2 * time.Hour)
			}
		}
		encoded, err := json.Marshal(record)
		w.must(err)
		g.Annotations[key] = string(encoded)
	})
}

// The test plays the autoscaler. It is not parallel, since all gangs would see that there is one.
func TestGangsGetNodesByPlaceholders(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	w.create(w.wholeNodes("s", 4))
	w.gangWaits("s-0", gangapi.ReasonNeverFits)
	w.must(errors.Join(want("placeholders without an autoscaler", len(w.placeholders("s-0")), 0), omits(w.run("job", "why", "s").stdout, "autoscaler")))

	sign := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}}
	w.must(w.Client.Create(w.Context(), sign))
	w.succeeded(w.kubectl("", "label", "namespace", kube.SystemNamespace, "pod-security.kubernetes.io/enforce=restricted"))
	t.Cleanup(func() {
		ctx, system := context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kube.SystemNamespace}}
		w.must(errors.Join(
			w.Client.Delete(ctx, sign),
			w.Client.Patch(ctx, system, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":null}}}`))),
			w.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(kube.SystemNamespace), client.HasLabels{podspec.LabelPlaceholder}),
		))
	})
	w.ownAgent()
	w.hasPlaceholders("s-0", 1, 3)
	w.hasEvent("s-0", "ProvisioningRequested")
	installed := get[schedulingv1.PriorityClass](w, "grove-placeholder")
	w.must(want("the owner, which uninstall deletes", w.placeholders("s-0")[0].OwnerReferences[0].UID, installed.UID))
	w.must(contains(w.run("job", "why", "s").stdout, "Waiting for capacity", "asked the node autoscaler"))

	// The node that a placeholder holds goes to any pod, even one that may not preempt.
	meek := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, PreemptionPolicy: new(corev1.PreemptNever)}
	w.must(w.Client.Create(w.Context(), meek))
	t.Cleanup(func() { w.must(w.Client.Delete(context.Background(), meek)) })
	other := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "other"}, Spec: w.podSpec(8)}
	other.Spec.PriorityClassName = meek.Name
	w.eventually("the API server knows the class", func() error { return w.Client.Create(w.Context(), other) })
	w.eventually("the pod has the node", func() error { return want("node", get[corev1.Pod](w, other.Name).Spec.NodeName, w.nodes[0]) })
	w.hasPlaceholders("s-0", 0, 4)

	// So it does to a gang that fits. Nodes that are not enough are let go in the end, and asked for again.
	w.addNodes(2)
	w.hasPlaceholders("s-0", 2, 2)
	small := w.wholeNodes("small", 1)
	w.create(small)
	w.runs("small", 1, 0)
	w.must(want("rollbacks", get[gangapi.PodGang](w, "small-0").Status.Rollbacks, 0))
	w.backdateAsking("s-0")
	w.hasPlaceholders("s-0", 0, 0)
	w.hasEvent("s-0", "ProvisioningFailed")
	w.backdateAsking("s-0")
	w.hasPlaceholders("s-0", 1, 3)
	w.must(want("the gang's pods meanwhile", w.tally("s"), tally{gated: 4}))
	w.addNodes(3)
	w.runs("s", 4, 0)
	w.must(want("spared by consolidation", w.pods("s")["s-0-w-0"].Annotations["karpenter.sh/do-not-disrupt"], "true"))
	w.hasPlaceholders("s-0", 0, 0)

	// Kueue has asked already. Devices are asked for by claims. A pod above the minimum asks too.
	booked, devices := w.wholeNodes("booked", 1), newSet("devices", w.clique("w", 1, 1, 0))
	booked.Spec.Template.Cliques[0].Annotations = map[string]string{podspec.AnnotationConsumesRequest: "theirs"}
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
	w.must(w.Client.Create(w.Context(), class))
	t.Cleanup(func() { w.must(w.Client.Delete(context.Background(), class)) })
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class.Name}}}
	devices.Spec.Template.Cliques[0].Spec.PodSpec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template.Name}}
	w.create(booked)
	w.gangWaits("booked-0", gangapi.ReasonWaitingForCapacity)
	w.create(template, devices)
	w.hasPlaceholders("devices-0", 0, 1)
	claim := client.ObjectKey{Namespace: kube.SystemNamespace, Name: *w.placeholders("devices-0")[0].Spec.ResourceClaims[0].ResourceClaimName}
	w.must(errors.Join(w.Client.Get(w.Context(), claim, &resourcev1.ResourceClaim{}), want("placeholders beside Kueue's request", len(w.placeholders("booked-0")), 0)))
	w.must(errors.Join(w.Client.Delete(w.Context(), booked), w.Client.Delete(w.Context(), devices)))
	w.scale(&api.PodClique{}, "small-0-w", 2)
	w.hasPlaceholders("small-0", 0, 1)
	w.addNodes(1)
	w.runs("small", 2, 0)
	w.hasPlaceholders("small-0", 0, 0)

	// The quota has room for one of these.
	w.limitTo(gpuQuota, "72")
	first := w.wholeNodes("first", 2)
	w.create(first)
	w.hasPlaceholders("first-0", 0, 2)
	w.create(w.wholeNodes("second", 2))
	w.hasEvent("second-0", "ProvisioningDeferred")
	w.must(errors.Join(want("placeholders past the quota", len(w.placeholders("second-0")), 0), w.Client.Delete(w.Context(), first)))
	w.hasPlaceholders("first-0", 0, 0)
	w.hasPlaceholders("devices-0", 0, 0)
}
