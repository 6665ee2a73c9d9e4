package kube

import (
	"maps"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnnotationInherited lists the labels and annotations that a child has from the
// user's manifest, so that they can follow a removal while other tools' stay.
const AnnotationInherited = "grove.io/inherited"

const (
	inheritedLabel      = "label:"
	inheritedAnnotation = "annotation:"
)

// Inherit gives a new child the user's labels and annotations. Its own win a clash.
func Inherit(child *metav1.ObjectMeta, labels, annotations map[string]string) {
	var keys []string
	for key := range labels {
		keys = append(keys, inheritedLabel+key)
	}
	for key := range annotations {
		keys = append(keys, inheritedAnnotation+key)
	}
	child.Labels = Merge(labels, child.Labels)
	child.Annotations = Merge(annotations, child.Annotations)
	if len(keys) > 0 {
		slices.Sort(keys)
		metav1.SetMetaDataAnnotation(child, AnnotationInherited, strings.Join(keys, ","))
	}
}

// UpdateMeta brings a live child's labels and annotations up to date.
func UpdateMeta(live, wanted *metav1.ObjectMeta) {
	for key := range strings.SplitSeq(live.Annotations[AnnotationInherited], ",") {
		if label, ok := strings.CutPrefix(key, inheritedLabel); ok {
			delete(live.Labels, label)
		} else {
			delete(live.Annotations, strings.TrimPrefix(key, inheritedAnnotation))
		}
	}
	delete(live.Annotations, AnnotationInherited)
	live.Labels = Merge(live.Labels, wanted.Labels)
	live.Annotations = Merge(live.Annotations, wanted.Annotations)
}

// Without returns a copy of labels or annotations that lacks the keys with any of the prefixes.
func Without(entries map[string]string, prefixes ...string) map[string]string {
	entries = maps.Clone(entries)
	maps.DeleteFunc(entries, func(key, _ string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return entries
}

// Merge returns the union of labels or annotations. Later ones win.
func Merge(layers ...map[string]string) map[string]string {
	var merged map[string]string
	for _, layer := range layers {
		if merged == nil && len(layer) > 0 {
			merged = map[string]string{}
		}
		maps.Copy(merged, layer)
	}
	return merged
}

// UpdateAutoscaler keeps a behavior that the user has tuned, for which no job has a field.
func UpdateAutoscaler(live, wanted *autoscalingv2.HorizontalPodAutoscaler) {
	UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	behavior := live.Spec.Behavior
	live.Spec = wanted.Spec
	live.Spec.Behavior = behavior
}
