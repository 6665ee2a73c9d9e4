package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Role is a replica type with its defaults filled in.
//
// +kubebuilder:object:generate=false
type Role struct {
	ReplicaSpec
	// Key is the type as the spec writes it, and Type the same in its usual case if it is Known.
	Key, Type ReplicaType
	Known     bool
	// Name is the type in lower case, as in the names and labels of pods.
	Name string
	Size int32
	Port int32
	// Path is the entry's, for messages.
	Path *field.Path

	job       string
	framework Framework
}

// Roles are a job's, in the order of Framework.Types.
//
// +kubebuilder:object:generate=false
type Roles []*Role

// RolesOf reads a job's replica types. They share its templates, which must not be changed.
func RolesOf(job Job) Roles {
	f := job.Framework()
	var roles Roles
	for key, spec := range job.ReplicaSpecs() {
		role := &Role{
			ReplicaSpec: spec, Key: key, Type: key, Name: strings.ToLower(string(key)), Size: max(ptr.Deref(spec.Replicas, 1), 0), Port: f.Port,
			Path: field.NewPath("spec", f.ReplicasField, string(key)), job: job.GetName(), framework: f,
		}
		role.RestartPolicy = cmp.Or(role.RestartPolicy, f.RestartPolicy)
		if i := slices.IndexFunc(f.Types, func(t ReplicaType) bool { return strings.EqualFold(string(t), string(key)) }); i >= 0 {
			role.Type, role.Known = f.Types[i], true
		}
		if port := f.NamedPort(role.Main(&spec.Template.Spec)); port != nil {
			role.Port = port.ContainerPort
		}
		roles = append(roles, role)
	}
	rank := func(r *Role) int {
		if !r.Known {
			return len(f.Types)
		}
		return slices.Index(f.Types, r.Type)
	}
	slices.SortFunc(roles, func(a, b *Role) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Key, b.Key)) })
	return roles
}

// PodName names a replica's pod, and its Service.
func (r *Role) PodName(index int32) string {
	return r.job + "-" + r.Name + "-" + strconv.Itoa(int(index))
}

// Main returns a pod's main container, or nil.
func (r *Role) Main(pod *corev1.PodSpec) *corev1.Container { return r.framework.Main(pod) }

// Main returns a pod's main container, or nil.
func (f Framework) Main(pod *corev1.PodSpec) *corev1.Container {
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == f.Container }); i >= 0 {
		return &pod.Containers[i]
	}
	return nil
}

// NamedPort returns the port on which peers reach a main container, or nil.
func (f Framework) NamedPort(main *corev1.Container) *corev1.ContainerPort {
	if main != nil {
		if i := slices.IndexFunc(main.Ports, func(p corev1.ContainerPort) bool { return p.Name == f.PortName }); i >= 0 {
			return &main.Ports[i]
		}
	}
	return nil
}

// Find returns the role of a type, or nil.
func (rs Roles) Find(kind ReplicaType) *Role {
	if i := slices.IndexFunc(rs, func(r *Role) bool { return r.Type == kind }); i >= 0 {
		return rs[i]
	}
	return nil
}

// Deciding returns the role whose success is the job's, or nil if no such role has pods.
func (rs Roles) Deciding() *Role {
	for _, kind := range []ReplicaType{Chief, Master, Worker} {
		if role := rs.Find(kind); role != nil && role.Size > 0 {
			return role
		}
	}
	return nil
}

// Size counts all replicas.
func (rs Roles) Size() (size int64) {
	for _, role := range rs {
		size += int64(role.Size)
	}
	return size
}
