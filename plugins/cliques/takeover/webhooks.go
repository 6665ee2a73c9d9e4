package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// webhookSuffix ends the name of each of upstream's webhooks. Unlike the labels of
// their configurations it is fixed, and unlike their rules it is nobody else's.
const webhookSuffix = ".webhooks.grove.io"

func (r *retirement) deleteWebhooks(ctx context.Context) error {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind + "List"))
		if err := r.client.List(ctx, list); err != nil {
			return fmt.Errorf("list %ss: %w", kind, err)
		}
		for _, configuration := range kube.Pointers(list.Items) {
			if !holdsOnlyUpstreamWebhooks(configuration) {
				continue
			}
			if err := r.deleteConfiguration(ctx, configuration); err != nil {
				return fmt.Errorf("delete %s: %w", kube.Ref(configuration), err)
			}
		}
	}
	return nil
}

func holdsOnlyUpstreamWebhooks(configuration *unstructured.Unstructured) bool {
	webhooks, _ := configuration.Object["webhooks"].([]any)
	return len(webhooks) > 0 && !slices.ContainsFunc(webhooks, func(webhook any) bool {
		fields, _ := webhook.(map[string]any)
		name, _ := fields["name"].(string)
		return !strings.HasSuffix(name, webhookSuffix)
	})
}

func (r *retirement) deleteConfiguration(ctx context.Context, configuration *unstructured.Unstructured) error {
	uid := configuration.GetUID()
	if err := r.client.Delete(ctx, configuration, client.Preconditions{UID: &uid}); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.report(configuration, "deleted")
	left, err := getMetadata(ctx, r.client, configuration.GroupVersionKind(), client.ObjectKeyFromObject(configuration))
	if left != nil && left.UID == uid && !kube.Deleting(left) {
		r.webhooksStay = true
	}
	return err
}

// fromUpstreamWebhook recognises the API server's failure to reach one.
func fromUpstreamWebhook(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), webhookSuffix+`"`)
}
