//go:build unix

package differential

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// plan returns admission's decision about each gang, oldest first. With templates, the gangs queue by those, as they do under a quota.
func (t *trial) plan(ctx context.Context, templates []gangapi.PodTemplate) ([]admission.Decision, error) {
	model, err := gang.Load(ctx, view{t.cache, t, templates})
	if err != nil {
		return nil, err
	}
	return model.Plan(time.Now()), nil
}

// planTemplates returns the decision about the first gang before any of its pods exists.
func (t *trial) planTemplates(ctx context.Context) (admission.Decision, error) {
	var templates []gangapi.PodTemplate
	for _, r := range t.members() {
		pod := r.pod.DeepCopy()
		pod.Name = r.name
		if err := t.client.Create(ctx, pod, client.DryRunAll); err != nil {
			return admission.Decision{}, err
		}
		templates = append(templates, gangapi.PodTemplate{Name: r.name, Labels: pod.Labels, Spec: pod.Spec})
	}
	decisions, err := t.plan(ctx, templates)
	if err != nil {
		return admission.Decision{}, err
	}
	return decisions[0], nil
}

// view is the cluster as admission sees it: the scenario's objects, trimmed as the agent's are, and its PodGangs, which need not be stored.
type view struct {
	client.Reader
	trial     *trial
	templates []gangapi.PodTemplate
}

func (v view) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	switch list := list.(type) {
	case *gangapi.PodGangList:
		for _, g := range v.trial.gangs {
			list.Items = append(list.Items, *g.object(v.templates))
		}
		return nil
	case *corev1.ResourceQuotaList:
		if v.templates != nil {
			list.Items = []corev1.ResourceQuota{{
				ObjectMeta: metav1.ObjectMeta{Namespace: v.trial.namespaces()[0], Name: "ample"},
				Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: quantity(100)}},
			}}
		}
		return nil
	}
	if err := v.Reader.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		return err
	}
	var own []runtime.Object
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok && v.trial.owns(obj) {
			obj = kube.Copy(obj)
			engine.Trim(obj)
			if own = append(own, obj); v.trial.doctor != nil {
				v.trial.doctor(obj)
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return meta.SetList(list, own)
}
