package integration

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestGangAsksTheNodeAutoscaler(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	w.create(newSet("s", w.clique("w", 3, 2, 8)))
	w.gangWaits("s-0", gangapi.ReasonNeverFits)
	w.must(same("annotations where the kind is not served", get[gangapi.PodGang](w, "s-0").Annotations, nil))

	requests := w.serveKind("testdata/provision-request.yaml")
	// asks settles, checks that there are so many requests and templates, and names the request.
	asks := func(count int) (name string) {
		t.Helper()
		w.reconcileAsAgent()
		found, err := requests.tryList()
		w.must(err)
		var templates corev1.PodTemplateList
		w.list(&templates)
		w.must(want("requests, templates", [2]int{len(found), len(templates.Items)}, [2]int{count, count}))
		if count == 0 {
			return ""
		}
		return found[0].GetName()
	}
	answer := func(name, condition string, ago time.Duration) {
		t.Helper()
		requests.patch(name, fmt.Sprintf(`status: {conditions: [{type: %s, status: "True", reason: Test, message: so, lastTransitionTime: %q}]}`,
			condition, time.Now().Add(-ago).UTC().Format(time.RFC3339)))
	}
	const spec = `{provisioningClassName: %s, podSets: [{count: 2, podTemplateRef: {name: %s-0}}]}`

	first := asks(1)
	w.must(specIs(requests.get(first), fmt.Sprintf(spec, "best-effort-atomic-scale-up.autoscaling.x-k8s.io", first)))
	template, gang := get[corev1.PodTemplate](w, first+"-0"), get[gangapi.PodGang](w, "s-0")
	w.must(want("owned by the gang", metav1.IsControlledBy(template, gang) && metav1.IsControlledBy(requests.get(first), gang), true))
	w.must(want("image", template.Template.Spec.Containers[0].Image, "registry.example/app:1"))
	w.must(want("gates", len(template.Template.Spec.SchedulingGates), 0))
	w.hasEvent("s-0", "ProvisioningRequested")

	answer(first, "Failed", 0)
	w.must(want("the request during its backoff", asks(1), first))
	w.hasEvent("s-0", "ProvisioningFailed")
	answer(first, "Failed", time.Hour)
	w.must(want("asked anew after the backoff", asks(1) != first, true))

	setClass := func(class string) {
		edit(w, "s", func(set *api.PodCliqueSet) {
			set.Annotations = map[string]string{podspec.AnnotationProvisioningClass: class}
		})
	}
	setClass("none")
	asks(0)
	setClass("queued.example.com")
	last := asks(1)
	w.must(specIs(requests.get(last), fmt.Sprintf(spec, "queued.example.com", last)))

	answer(last, "Provisioned", 0)
	asks(1)
	w.hasEvent("s-0", "Provisioned")
	w.addNodes(1)
	w.runs("s", 2, 1)
	asks(0)
}
