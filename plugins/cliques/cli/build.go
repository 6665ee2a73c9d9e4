package cli

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// Build makes a set with one clique for each role.
func Build(sketch job.Sketch) (obj client.Object, warnings []string, err error) {
	set := &api.PodCliqueSet{
		ObjectMeta: metav1.ObjectMeta{Name: sketch.Name},
		Spec:       api.PodCliqueSetSpec{Replicas: sketch.Replicas, Template: api.SetTemplate{PriorityClassName: sketch.PriorityClass}},
	}
	if sketch.Pack != "" {
		set.Spec.Template.TopologyConstraint = &api.TopologyConstraint{TopologyName: sketch.Topology, Pack: &api.Pack{Required: api.Domain(sketch.Pack)}}
	}
	for _, role := range sketch.Roles {
		clique := api.CliqueTemplate{Name: role.Name, Spec: api.PodCliqueSpec{
			RoleName: role.Name, Replicas: role.Pods, StartsAfter: role.After,
			PodSpec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: role.Name, Image: role.Image, Command: sketch.Command, Env: sketch.Env, Resources: role.Resources,
			}}},
		}}
		if role.Minimum > 0 {
			clique.Spec.MinAvailable = ptr.To(role.Minimum)
		}
		if len(role.After) > 0 {
			set.Spec.Template.StartupType = api.Explicit
		}
		set.Spec.Template.Cliques = append(set.Spec.Template.Cliques, clique)
	}
	var errs []error
	for _, invalid := range set.ValidateNew() {
		errs = append(errs, invalid)
	}
	if len(errs) == 0 {
		if heavy := plan.CheckMemory(set); heavy != nil {
			errs = append(errs, heavy)
		}
	}
	for _, warning := range set.Warnings() {
		warnings = append(warnings, warning.Path.String()+": "+warning.Text)
	}
	return set, warnings, errors.Join(errs...)
}
