package plan

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// WantedAutoscalers returns one for each clique and scaling group that asks for it, in each set replica.
func (l *Layout) WantedAutoscalers() []*autoscalingv2.HorizontalPodAutoscaler {
	var autoscalers []*autoscalingv2.HorizontalPodAutoscaler
	for _, r := range l.Replicas {
		for _, c := range r.Standalone {
			if config := c.Template.Spec.AutoScalingConfig; config != nil {
				autoscalers = append(autoscalers, l.autoscaler(api.KindClique, c.Name, config.DeepCopy(), c.Template.Size()))
			}
		}
		for _, g := range r.Groups {
			if config := g.Template.ScaleConfig; config != nil {
				autoscalers = append(autoscalers, l.autoscaler(api.KindGroup, g.Name, config.DeepCopy(), g.Template.Size()))
			}
		}
	}
	return autoscalers
}

func (l *Layout) autoscaler(kind, name string, config *api.AutoScalingConfig, size int32) *autoscalingv2.HorizontalPodAutoscaler {
	if len(config.Metrics) == 0 {
		// The API server's own default. Leaving it out would look like a change on every pass.
		config.Metrics = []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{
				Type: autoscalingv2.UtilizationMetricType, AverageUtilization: ptr.To[int32](80),
			}},
		}}
	}
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: l.childMeta(name, "pcs-hpa", nil),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: api.GroupVersion().String(), Kind: kind, Name: name},
			MinReplicas:    ptr.To(ptr.Deref(config.MinReplicas, size)),
			MaxReplicas:    config.MaxReplicas,
			Metrics:        config.Metrics,
		},
	}
}
