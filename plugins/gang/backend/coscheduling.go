package backend

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const coschedulingGroup = "scheduling.x-k8s.io"

// coscheduling is the plugin of that name in scheduler-plugins. It counts pods, and knows no roles.
type coscheduling struct{}

func (coscheduling) kind() (schema.GroupVersionKind, string) {
	return schema.GroupVersionKind{Group: coschedulingGroup, Version: "v1alpha1", Kind: "PodGroup"}, "install scheduler-plugins with Coscheduling"
}

func (coscheduling) translate(g gang) (group, error) {
	spec := fields{"minMember": g.minimum()}
	if resources := g.minResources(); len(resources) > 0 {
		spec["minResources"] = resources
	}
	if seconds, err := strconv.ParseInt(g.Annotations[api.AnnotationScheduleTimeout], 10, 32); err == nil {
		spec["scheduleTimeoutSeconds"] = seconds
	}
	return group{spec: spec}, g.refusePacking()
}

func (coscheduling) check(context.Context, client.Reader, gang) error { return nil }
