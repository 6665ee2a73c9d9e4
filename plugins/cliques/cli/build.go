package cli

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// Framework is empty, since a service is the default kind.
func (Kind) Framework() string { return "" }

// Build makes a set with one clique for each role.
func (Kind) Build(options job.CreateOptions) (client.Object, error) {
	set := &api.PodCliqueSet{
		ObjectMeta: metav1.ObjectMeta{Name: options.Name},
		Spec:       api.PodCliqueSetSpec{Replicas: options.Replicas, Template: api.SetTemplate{PriorityClassName: options.PriorityClass}},
	}
	if options.Pack != "" {
		set.Spec.Template.TopologyConstraint = &api.TopologyConstraint{TopologyName: options.Topology, Pack: &api.Pack{Required: api.Domain(options.Pack)}}
	}
	for _, role := range options.Roles {
		clique := api.CliqueTemplate{Name: role.Name, Spec: api.PodCliqueSpec{
			RoleName: role.Name, Replicas: role.Pods, StartsAfter: role.After,
			PodSpec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: role.Name, Image: role.Image, Command: options.Command, Env: options.Env, Resources: role.Resources,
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
	return set, nil
}
