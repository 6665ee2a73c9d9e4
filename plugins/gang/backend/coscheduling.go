package backend

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const coschedulingGroup = "scheduling.x-k8s.io"

// coscheduling is the plugin of that name in scheduler-plugins. It counts pods, and knows no roles.
type coscheduling struct{}

func (coscheduling) kind() (schema.GroupVersionKind, string) {
	return schema.GroupVersionKind{Group: coschedulingGroup, Version: "v1alpha1", Kind: "PodGroup"}, "install scheduler-plugins with Coscheduling"
}

func (coscheduling) translate(g gang) (group, error) {
	return group{spec: fields{"minMember": g.minimum()}}, g.refusePacking()
}

func (coscheduling) check(context.Context, client.Reader, gang) error { return nil }
