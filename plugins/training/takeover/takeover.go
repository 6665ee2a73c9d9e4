// Package takeover clears the way for adopting the jobs of Kubeflow's training operator and of AIMaster's.
package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Operator is another operator of training jobs.
type Operator struct {
	plugin string
	// word is in the name of its Deployment, or in its label control-plane, under every packaging that we know.
	word string
	// webhooks are the names of those that guard our kinds.
	webhooks []string
}

// Kubeflow is Kubeflow's v1 training operator.
func Kubeflow() Operator {
	return Operator{plugin: "training", word: "training-operator", webhooks: []string{
		"validator.tfjob.training-operator.kubeflow.org", "validator.pytorchjob.training-operator.kubeflow.org",
	}}
}

// AIMaster is DeepRec's operator.
func AIMaster() Operator { return Operator{plugin: "training-aimaster", word: "aimaster-operator"} }

// Plugin is the title of what replaces the operator.
func (o Operator) Plugin() string { return o.plugin }

// Running returns "" if the operator has no pod and is meant to have none.
func (o Operator) Running(ctx context.Context, reader client.Reader, _ time.Time) (what string, err error) {
	for next := ""; ; {
		var page appsv1.DeploymentList
		if err := reader.List(ctx, &page, client.Limit(500), client.Continue(next)); err != nil {
			return "", fmt.Errorf("look for the Deployment of the %s: %w", o.word, err)
		}
		for _, d := range kube.Pointers(page.Items) {
			switch {
			case !strings.Contains(d.Name, o.word) && !strings.Contains(d.Labels["control-plane"], o.word):
			case ptr.Deref(d.Spec.Replicas, 1) > 0:
				return fmt.Sprintf("its Deployment %s/%s has pods; to replace it, run kubectl scale deployment -n %[1]s %[2]s --replicas=0 and take over again", d.Namespace, d.Name), nil
			case d.Status.Replicas > 0 || ptr.Deref(d.Status.TerminatingReplicas, 0) > 0:
				return fmt.Sprintf("its Deployment %s/%s is scaled to 0, but a pod is still terminating; run kubectl wait -n %[1]s pods -l '%[3]s' --for=delete and take over again",
					d.Namespace, d.Name, metav1.FormatLabelSelector(d.Spec.Selector)), nil
			}
		}
		if next = page.Continue; next == "" {
			return "", nil
		}
	}
}

// Retire removes the webhooks that would refuse every job now that nothing answers them. Those of the operator's other kinds stay.
func (o Operator) Retire(ctx context.Context, c client.Client, report func(obj client.Object, action string)) error {
	var list admissionv1.ValidatingWebhookConfigurationList
	if err := c.List(ctx, &list); err != nil {
		return fmt.Errorf("list ValidatingWebhookConfigurations: %w", err)
	}
	for _, before := range kube.Pointers(list.Items) {
		after := before.DeepCopy()
		after.Webhooks = slices.DeleteFunc(after.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return slices.Contains(o.webhooks, w.Name) })
		if len(after.Webhooks) == len(before.Webhooks) {
			continue
		}
		if err := c.Patch(ctx, after, client.StrategicMergeFrom(before)); err != nil {
			return fmt.Errorf("remove the webhooks of the %s from %s: %w", o.word, before.Name, err)
		}
		after.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"))
		report(after, "configured")
	}
	return nil
}
