package snapshot

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

// Read returns a namespace's objects of the kinds that are saved.
func Read(ctx context.Context, reader client.Reader, namespace string) (Snapshot, error) {
	var s Snapshot
	for _, kind := range Kinds() {
		objects, err := director.List(ctx, reader, kind, namespace)
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			s = append(s, obj)
		}
	}
	return s, nil
}

// Fetch returns those that exist of some Secrets and ConfigMaps, each once, and then the others.
func Fetch(ctx context.Context, reader client.Reader, namespace string, wanted Snapshot) (found, absent Snapshot, err error) {
	for _, want := range wanted {
		var obj client.Object
		switch want.(type) {
		case *corev1.Secret:
			obj = &corev1.Secret{}
		case *corev1.ConfigMap:
			obj = &corev1.ConfigMap{}
		}
		if obj == nil || found.Find(want) != nil || absent.Find(want) != nil {
			continue
		}
		switch err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: want.GetName()}, obj); {
		case apierrors.IsNotFound(err):
			absent = append(absent, want)
		case err != nil:
			return nil, nil, fmt.Errorf("read %s: %w", Title(want), err)
		default:
			found = append(found, obj)
		}
	}
	return found, absent, nil
}

// WithData adds the Secrets and ConfigMaps that a deployment's objects need, those that are labelled as its own, and some more.
// It also returns those that are needed and do not exist.
func (s Snapshot) WithData(ctx context.Context, reader client.Reader, namespace string, more Snapshot) (all, absent Snapshot, err error) {
	wanted := slices.Concat(s.Needs(), more, configMaps(api.KnownHostsConfigMap))
	for _, generator := range Of[*api.OpenStackConfigGenerator](s) {
		spec := &generator.Spec
		wanted = slices.Concat(wanted, secrets(spec.HeatEnvSecret), configMaps(spec.HeatEnvConfigMap, spec.TarballConfigMap, spec.Debug.TripleoDeployConfigOverride))
	}
	var inputs corev1.ConfigMapList
	if err := reader.List(ctx, &inputs, client.InNamespace(namespace), client.HasLabels{api.LabelGeneratorInput}); err != nil {
		return nil, nil, fmt.Errorf("list ConfigMaps: %w", err)
	}
	for _, input := range inputs.Items {
		wanted = append(wanted, configMaps(input.Name)...)
	}
	found, absent, err := Fetch(ctx, reader, namespace, wanted)
	needs := s.Needs()
	return slices.Concat(s, slices.DeleteFunc(found, remade)), slices.DeleteFunc(absent, func(obj client.Object) bool { return needs.Find(obj) == nil }), err
}

// Needs names the Secrets and ConfigMaps without which the machines and the client would not come back as they were.
func (s Snapshot) Needs() Snapshot {
	var needs Snapshot
	for _, obj := range s {
		switch o := obj.(type) {
		case *api.OpenStackControlPlane:
			needs = slices.Concat(needs, secrets(api.PasswordsSecret, api.SSHSecret, o.Spec.PasswordSecret, o.Spec.IdmSecret), configMaps(o.Spec.CAConfigMap))
		case *api.OpenStackVMSet:
			needs = append(needs, secrets(o.Spec.DeploymentSSHSecret, o.Spec.PasswordSecret)...)
		case *api.OpenStackBaremetalSet:
			// An empty set reads neither.
			if o.Spec.Count > 0 {
				needs = append(needs, secrets(o.Spec.DeploymentSSHSecret, o.Spec.PasswordSecret)...)
			}
		case *api.OpenStackClient:
			needs = slices.Concat(needs, secrets(o.Spec.DeploymentSSHSecret, o.Spec.IdmSecret), configMaps(o.Spec.CAConfigMap))
		case *api.OpenStackProvisionServer:
			needs = append(needs, configMaps(o.Spec.CAConfigMap)...)
		}
	}
	return needs
}

// Credentials names the Secrets that go with the ControlPlane, if there is one.
func (s Snapshot) Credentials() Snapshot {
	if len(Of[*api.OpenStackControlPlane](s)) == 0 {
		return nil
	}
	return secrets(api.PasswordsSecret, api.SSHSecret)
}

// Additions names the Secrets and ConfigMaps that a request lists.
func Additions(spec *api.BackupRequestSpec) Snapshot {
	return append(secrets(spec.AdditionalSecrets...), configMaps(spec.AdditionalConfigMaps...)...)
}

func secrets(names ...string) (s Snapshot) {
	for _, name := range names {
		if name != "" {
			s = append(s, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	return s
}

func configMaps(names ...string) (s Snapshot) {
	for _, name := range names {
		if name != "" {
			s = append(s, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	return s
}
