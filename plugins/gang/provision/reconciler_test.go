package provision

import (
	"context"
	"log/slog"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// A request cannot be made older on a real API server.
func TestAGangAsksInOneWay(t *testing.T) {
	type asks struct{ Requests, Placeholders int }
	tests := map[string]struct {
		karpenter, clusterAutoscaler, served bool
		option, class                        string
		priority                             int32
		first, unanswered                    asks
	}{
		"no autoscaler":                       {},
		"one that is not found":               {option: placeholdersOn, first: asks{0, 3}, unanswered: asks{0, 3}},
		"Karpenter takes no request":          {karpenter: true, served: true, first: asks{0, 3}, unanswered: asks{0, 3}},
		"placeholders are off":                {karpenter: true, option: placeholdersOff},
		"the job asks for nothing":            {karpenter: true, class: noClass},
		"the flag for requests is off":        {clusterAutoscaler: true, served: true, first: asks{1, 0}, unanswered: asks{0, 3}},
		"the job has chosen a class":          {clusterAutoscaler: true, served: true, class: "queued", first: asks{1, 0}, unanswered: asks{1, 0}},
		"the lowest priority that gets nodes": {clusterAutoscaler: true, priority: -10, first: asks{0, 3}, unanswered: asks{0, 3}},
		"an expendable gang":                  {clusterAutoscaler: true, priority: -11},
		"which makes no request either":       {clusterAutoscaler: true, served: true, priority: -11},
		"Karpenter has no cutoff":             {karpenter: true, priority: -11, first: asks{0, 3}, unanswered: asks{0, 3}},
		"only the kind of request is served":  {served: true, first: asks{1, 0}, unanswered: asks{1, 0}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			g, pods := twoRoles()
			pods["b0"].Spec.Priority = &tc.priority
			g.Annotations = map[string]string{podspec.AnnotationProvisioningClass: tc.class}
			g.Status.Conditions = []metav1.Condition{{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(api.ReasonNeverFits)}}
			objects := []client.Object{g, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: placeholderName}}}
			for _, group := range g.Spec.PodGroups {
				for i, ref := range group.PodReferences {
					group.PodReferences[i].Namespace, pods[ref.Name].Namespace = g.Namespace, g.Namespace
					objects = append(objects, pods[ref.Name])
				}
			}
			if tc.clusterAutoscaler {
				objects = append(objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: statusConfigMap}})
			}
			scheme, err := engine.Scheme([]engine.Plugin{{AddToScheme: api.AddToScheme}})
			expect(t, nil, err)
			clock := clocktesting.NewFakePassiveClock(start())
			c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithIndex(&corev1.Pod{}, placeholderIndex, indexPlaceholder).WithInterceptorFuncs(interceptor.Funcs{
				Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
					obj.SetCreationTimestamp(metav1.NewTime(clock.Now()))
					return c.Create(ctx, obj, opts...)
				},
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
					pools, ofPools := list.(*metav1.PartialObjectMetadataList)
					_, ofRequests := list.(*unstructured.UnstructuredList)
					switch {
					case ofPools && !tc.karpenter, ofRequests && !tc.served:
						return &meta.NoKindMatchError{}
					case ofPools:
						pools.Items = make([]metav1.PartialObjectMetadata, 1)
						return nil
					}
					return c.List(ctx, list, opts...)
				},
			}).Build()
			controller := Controllers(engine.Env{
				Client: c, Live: c, Clock: clock, Options: map[string]string{optionPlaceholders: tc.option}, PullSecrets: []string{"registry"},
				Events: kube.Events{Client: c, Clock: clock, Log: slog.New(slog.DiscardHandler)},
			})[0]
			settle := func() (got asks) {
				for range 5 {
					_, err := controller.Reconcile(t.Context(), client.ObjectKeyFromObject(g))
					expect(t, nil, err)
					var requests unstructured.UnstructuredList
					requests.SetGroupVersionKind(requestKind())
					expect(t, tc.served, c.List(t.Context(), &requests) == nil)
					placeholders, err := listPlaceholders(t.Context(), c, allGangs)
					expect(t, nil, err)
					for _, pod := range placeholders {
						expect(t, []corev1.LocalObjectReference{{Name: "registry"}}, pod.Spec.ImagePullSecrets)
					}
					if got = (asks{len(requests.Items), len(placeholders)}); got.Requests*got.Placeholders > 0 {
						t.Errorf("it asks in both ways at once: %+v", got)
					}
				}
				return got
			}
			expect(t, tc.first, settle())
			clock.SetTime(start().Add(answerWithin))
			expect(t, tc.unanswered, settle())
			expect(t, nil, c.Delete(t.Context(), g))
			expect(t, 0, settle().Placeholders)
		})
	}
}
