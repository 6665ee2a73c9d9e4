package integration

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/nvlink"
)

func deviceRequest(class string) resourcev1.ResourceClaimTemplateSpec {
	return resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{
		Requests: []resourcev1.DeviceRequest{{Name: "dev", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class}}},
	}}}
}

// heldBack keeps a set's pods from the scheduler, which has no driver here to give them devices.
func heldBack(set *api.PodCliqueSet) *api.PodCliqueSet {
	for i := range set.Spec.Template.Cliques {
		set.Spec.Template.Cliques[i].Spec.PodSpec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "test.grove.io/never"}}
	}
	return set
}

// claimsAre checks a pod's claims, and that its container uses them all.
func (w *world) claimsAre(host string, names ...string) {
	w.Helper()
	w.eventually(host+" has its claims", func() error {
		pod := w.pods("s")[host]
		if pod == nil {
			return errors.New("no such pod")
		}
		var claimed, declared, used []string
		for _, claim := range pod.Spec.ResourceClaims {
			claimed = append(claimed, ptr.Deref(claim.ResourceClaimName, "")+ptr.Deref(claim.ResourceClaimTemplateName, ""))
			declared = append(declared, claim.Name)
		}
		for _, claim := range pod.Spec.Containers[0].Resources.Claims {
			used = append(used, claim.Name)
		}
		return errors.Join(same("claims", claimed, names), same("the container's claims", used, declared))
	})
}

func TestSharedClaimsAtThreeLevels(t *testing.T) {
	w := withAgent(t)
	share := func(name string, scope api.SharingScope) api.ResourceSharing {
		return api.ResourceSharing{Name: name, Scope: scope}
	}
	set := heldBack(w.tenPods(false))
	template := &set.Spec.Template
	template.ResourceClaimTemplates = []api.ResourceClaimTemplate{{Name: "x", TemplateSpec: deviceRequest("inline")}, {Name: "y", TemplateSpec: deviceRequest("inline")}}
	template.ResourceSharing = []api.SetResourceSharing{
		{ResourceSharing: share("x", api.PerReplica), Filter: &api.SetSharingFilter{ChildScalingGroupNames: []string{"g"}}},
		{ResourceSharing: share("y", api.AllReplicas)},
	}
	template.Group("g").ResourceSharing = []api.GroupResourceSharing{
		{ResourceSharing: share("x", api.PerReplica), Filter: &api.GroupSharingFilter{ChildCliqueNames: []string{"c"}}},
	}
	template.Clique("a").ResourceSharing = []api.ResourceSharing{share("x", api.PerReplica), {Name: "ext", Namespace: sharedNamespace, Scope: api.AllReplicas}}
	w.create(set)

	w.setSays("s", api.ConditionChildrenCreated, metav1.ConditionFalse, api.ReasonMissingReference, sharedNamespace+"/ext")
	w.must(errors.Join(want("pods", len(w.pods("s")), 0), contains(w.grove("job", "why", "s").stdout, "Misconfigured", "ResourceClaimTemplate")))
	external := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: sharedNamespace, Name: "ext"}, Spec: deviceRequest("external")}
	w.must(w.Client.Create(w.Context(), external))
	defer func() { w.must(w.Client.Delete(w.Context(), external)) }()

	claims := &resourcev1.ResourceClaimList{}
	w.holds(claims, "s-all-y", "s-0-x", "s-0-g-0-x", "s-0-g-1-x", "s-0-a-all-ext", "s-0-a-0-x", "s-0-a-1-x")
	w.claimsAre("s-0-a-1", "s-all-y", "s-0-a-all-ext", "s-0-a-1-x")
	w.claimsAre("s-0-g-1-b-0", "s-all-y", "s-0-x")
	w.claimsAre("s-0-g-1-c-2", "s-all-y", "s-0-x", "s-0-g-1-x")
	for name, expected := range map[string]struct{ owner, label, value, class string }{
		"s-0-x":         {"s", api.LabelSetReplica, "0", "inline"},
		"s-0-g-1-x":     {"s-0-g", api.LabelGroupReplica, "1", "inline"},
		"s-0-a-1-x":     {"s-0-a", api.LabelPodIndex, "1", "inline"},
		"s-0-a-all-ext": {"s-0-a", api.LabelClique, "s-0-a", "external"},
	} {
		claim := get[resourcev1.ResourceClaim](w, name)
		w.must(errors.Join(want(name+" owner", claim.OwnerReferences[0].Name, expected.owner), want(name+" label", claim.Labels[expected.label], expected.value),
			want(name+" class", claim.Spec.Devices.Requests[0].Exactly.DeviceClassName, expected.class)))
	}

	w.scale(&api.PodClique{}, "s-0-a", 1)
	w.scale(&api.PodCliqueScalingGroup{}, "s-0-g", 3)
	w.scale(&api.PodCliqueSet{}, "s", 2)
	first := []string{"s-all-y", "s-0-x", "s-0-g-0-x", "s-0-g-1-x", "s-0-g-2-x", "s-0-a-all-ext", "s-0-a-0-x"}
	w.holds(claims, append([]string{"s-1-x", "s-1-g-0-x", "s-1-g-1-x", "s-1-a-all-ext", "s-1-a-0-x", "s-1-a-1-x"}, first...)...)
	w.claimsAre("s-1-g-0-c-0", "s-all-y", "s-1-x", "s-1-g-0-x")
	w.scale(&api.PodCliqueSet{}, "s", 1)
	w.holds(claims, first...)

	for _, change := range []func(*api.SetTemplate){
		func(t *api.SetTemplate) { t.ResourceSharing = nil },
		func(t *api.SetTemplate) { t.ResourceClaimTemplates[0].TemplateSpec = deviceRequest("other") },
		func(t *api.SetTemplate) { t.Group("g").ResourceSharing[0].Filter = nil },
		func(t *api.SetTemplate) { t.Clique("a").ResourceSharing[0].Scope = api.AllReplicas },
	} {
		edited := set.DeepCopy()
		change(&edited.Spec.Template)
		w.failed(w.runAs(w.Kubeconfig, w.toYAML(withKind(edited)), "job", "create", "-f", "-"), "cannot be")
	}
	w.grove("job", "delete", "s", "--yes")
	w.holds(claims)
}

// withKind restores what the client clears on a write.
func withKind(set *api.PodCliqueSet) *api.PodCliqueSet {
	set.SetGroupVersionKind(api.GroupVersion().WithKind(api.KindSet))
	return set
}

const computeDomainCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: computedomains.resource.nvidia.com}
spec:
  group: resource.nvidia.com
  scope: Namespaced
  names: {plural: computedomains, kind: ComputeDomain}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

func TestNVLinkDomains(t *testing.T) {
	w := withAgent(t)
	set := heldBack(newSet("s", w.clique("a", 1, 1, 8), w.clique("b", 1, 1, 8), w.clique("off", 1, 1, 8), w.clique("cpu", 1, 1, 0)))
	set.Annotations = map[string]string{api.AnnotationMNNVLGroup: "all"}
	set.Spec.Template.ScalingGroups = []api.GroupTemplate{{Name: "g", CliqueNames: []string{"b"}, Annotations: map[string]string{api.AnnotationMNNVLGroup: "own"}}}
	set.Spec.Template.Clique("off").Annotations = map[string]string{api.AnnotationMNNVLGroup: "none"}
	w.create(set)

	w.setSays("s", api.ConditionValid, metav1.ConditionFalse, api.ReasonMissingKind, "ComputeDomain")
	w.holds(&api.PodCliqueList{})
	w.must(contains(w.grove("job", "why", "s").stdout, "Misconfigured", "DRA driver"))

	w.succeeded(w.kubectl(computeDomainCRD, "apply", "-f", "-"))
	defer w.kubectl(computeDomainCRD, "delete", "-f", "-")
	w.setSays("s", api.ConditionValid, metav1.ConditionTrue, "Valid")
	domains := &nvlink.ComputeDomainList{}
	w.holds(domains, "s-0-all", "s-0-own")
	w.must(want("claim template", get[nvlink.ComputeDomain](w, "s-0-own").Spec.Channel.ResourceClaimTemplate.Name, "s-0-own"))
	w.claimsAre("s-0-a-0", "s-0-all")
	w.claimsAre("s-0-g-0-b-0", "s-0-own")
	w.claimsAre("s-0-off-0")
	w.claimsAre("s-0-cpu-0")

	w.scale(&api.PodCliqueSet{}, "s", 2)
	w.holds(domains, "s-0-all", "s-0-own", "s-1-all", "s-1-own")
	w.scale(&api.PodCliqueSet{}, "s", 1)
	w.holds(domains, "s-0-all", "s-0-own")

	// Another group is a change of the template like any other, and a bad name changes nothing.
	edit(w, "s", func(set *api.PodCliqueSet) { set.Annotations[api.AnnotationMNNVLGroup] = "new" })
	w.claimsAre("s-0-a-0", "s-0-new")
	w.holds(domains, "s-0-new", "s-0-own")
	edit(w, "s", func(set *api.PodCliqueSet) { set.Annotations[api.AnnotationMNNVLGroup] = "Not_A_Name" })
	w.setSays("s", api.ConditionValid, metav1.ConditionFalse, api.ReasonInvalid, "Not_A_Name")
	w.claimsAre("s-0-a-0", "s-0-new")

	// The garbage collector learns of a new kind only within half a minute, so its part is judged by the owner.
	w.must(want("owner", get[nvlink.ComputeDomain](w, "s-0-new").OwnerReferences[0].UID, set.UID))
}
