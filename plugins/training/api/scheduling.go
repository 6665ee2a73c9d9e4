package api

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// Scheduling is the SchedulingPolicy, or an empty one.
func (p *RunPolicy) Scheduling() SchedulingPolicy {
	return ptr.Deref(p.SchedulingPolicy, SchedulingPolicy{})
}

// Handover says which back end places the job's gang. A queue that the job names in
// the back end's own way wins over that of its schedulingPolicy.
func Handover(job Job, roles Roles) (podspec.Handover, error) {
	policy := job.Policy().Scheduling()
	marks := &metav1.ObjectMeta{Labels: job.GetLabels(), Annotations: job.GetAnnotations()}
	if policy.Queue != "" {
		marks.Annotations = kube.Merge(map[string]string{podspec.AnnotationVolcanoQueue: policy.Queue, podspec.KeyKAIQueue: policy.Queue}, marks.Annotations)
	}
	described := make([]podspec.Role, len(roles))
	for i, role := range roles {
		described[i] = podspec.Role{
			Labels: role.Template.Labels, Annotations: role.Template.Annotations, SchedulerName: role.Template.Spec.SchedulerName,
			PriorityClassName: cmp.Or(role.Template.Spec.PriorityClassName, policy.PriorityClass),
		}
	}
	return podspec.ChooseBackend(marks, described)
}

// Pack is one request to keep pods within a domain of the network.
//
// +kubebuilder:object:generate=false
type Pack struct {
	// Role is nil for the whole job.
	Role     *Role
	Level    string
	Required bool
	Path     *field.Path
}

// Packs reads the annotations of a job and of its templates.
func Packs(job Job, roles Roles) []Pack {
	var packs []Pack
	read := func(role *Role, annotations map[string]string, metadata *field.Path) {
		for _, key := range []string{AnnotationPack, AnnotationPackPreferred} {
			if level, ok := annotations[key]; ok {
				packs = append(packs, Pack{Role: role, Level: level, Required: key == AnnotationPack, Path: metadata.Child("annotations").Key(key)})
			}
		}
	}
	read(nil, job.GetAnnotations(), field.NewPath("metadata"))
	for _, role := range roles {
		read(role, role.Template.Annotations, role.Path.Child("template", "metadata"))
	}
	return packs
}
