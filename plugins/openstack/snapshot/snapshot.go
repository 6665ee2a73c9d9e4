// Package snapshot is a deployment as plain values: how it is read from a namespace,
// how it is kept in a Backup, whether it is whole, and what a return to it would cost.
package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Snapshot is the objects of one deployment.
type Snapshot []client.Object

// shelf is where a Backup keeps one kind.
type shelf struct {
	kind client.Object
	list *api.SavedList
}

// shelves are in the order of loading. Credentials and records precede whoever would make them anew, and nothing
// gets an address without a NetConfig, so that a load which is abandoned halfway changes no password and no address.
func shelves(spec *api.BackupSpec) []shelf {
	crs := &spec.CRs
	return []shelf{
		{&corev1.Secret{}, &spec.Secrets},
		{&corev1.ConfigMap{}, &spec.ConfigMaps},
		{&api.OpenStackMACAddress{}, &crs.MACAddresses},
		{&api.OpenStackNet{}, &crs.Nets},
		{&api.OpenStackNetAttachment{}, &crs.NetAttachments},
		{&api.OpenStackIPSet{}, &crs.IPSets},
		{&api.OpenStackProvisionServer{}, &crs.ProvisionServers},
		{&api.OpenStackBaremetalSet{}, &crs.BaremetalSets},
		{&api.OpenStackClient{}, &crs.Clients},
		{&api.OpenStackVMSet{}, &crs.VMSets},
		{&api.OpenStackControlPlane{}, &crs.ControlPlanes},
		{&api.OpenStackNetConfig{}, &crs.NetConfigs},
		{&api.OpenStackConfigGenerator{}, &crs.ConfigGenerators},
	}
}

// Kinds lists the kinds of this API that are saved.
func Kinds() []api.Object {
	var kinds Snapshot
	for _, shelf := range shelves(&api.BackupSpec{}) {
		kinds = append(kinds, shelf.kind)
	}
	return Of[api.Object](kinds)
}

// Of returns the objects of one type.
func Of[T client.Object](s Snapshot) []T {
	var picked []T
	for _, obj := range s {
		if obj, ok := obj.(T); ok {
			picked = append(picked, obj)
		}
	}
	return picked
}

// Named returns the object of a type and name.
func Named[T client.Object](s Snapshot, name string) (found T, ok bool) {
	for _, obj := range s {
		if obj, ok := obj.(T); ok && obj.GetName() == name {
			return obj, true
		}
	}
	return found, false
}

// Find returns the object of the same kind and name as another, or nil.
func (s Snapshot) Find(like client.Object) client.Object {
	for _, obj := range s {
		if obj.GetName() == like.GetName() && reflect.TypeOf(obj) == reflect.TypeOf(like) {
			return obj
		}
	}
	return nil
}

// OwnerOf returns the object that has the kind and name of a child's controller, or nil.
func (s Snapshot) OwnerOf(child client.Object) api.Object {
	if ref := ControllerOf(child); ref != nil {
		for _, obj := range Of[api.Object](s) {
			if obj.GetName() == ref.Name && kube.KindOf(obj) == ref.Kind {
				return obj
			}
		}
	}
	return nil
}

// ControllerOf returns an object's controller, if that is of a kind that is saved.
func ControllerOf(obj client.Object) *metav1.OwnerReference {
	ref := metav1.GetControllerOfNoCopy(obj)
	if ref == nil || !strings.HasPrefix(ref.APIVersion, api.Group+"/") ||
		!slices.ContainsFunc(Kinds(), func(kind api.Object) bool { return kube.KindOf(kind) == ref.Kind }) {
		return nil
	}
	return ref
}

// Title names an object in a message.
func Title(obj client.Object) string {
	return strings.TrimPrefix(kube.KindOf(obj), "OpenStack") + " " + obj.GetName()
}

// Encode returns what a Backup is to hold.
func (s Snapshot) Encode() (spec api.BackupSpec, err error) {
	for _, shelf := range shelves(&spec) {
		for _, obj := range s {
			if reflect.TypeOf(obj) != reflect.TypeOf(shelf.kind) {
				continue
			}
			data, err := json.Marshal(portable(obj, obj.GetNamespace()))
			if err != nil {
				return api.BackupSpec{}, fmt.Errorf("encode %s: %w", Title(obj), err)
			}
			shelf.list.Items = append(shelf.list.Items, runtime.RawExtension{Raw: data})
		}
	}
	return spec, nil
}

// Two bytes decode to a whole struct, and no schema limits the items. A real Backup outgrows the API server first.
const (
	// maxItems bounds the objects of one kind.
	maxItems = 2000
	// maxParts bounds the parts of all objects together.
	maxParts = 60_000
)

// countParts counts the mappings and the list entries of some JSON, as far as it is well formed.
func countParts(data []byte) (parts int) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	inList := []bool{false}
	for {
		token, err := decoder.Token()
		if err != nil {
			return parts
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			inList = inList[:len(inList)-1]
			continue
		}
		if token == json.Delim('{') || inList[len(inList)-1] {
			parts++
		}
		if opening, ok := token.(json.Delim); ok {
			inList = append(inList, opening == '[')
		}
	}
}

// Decode returns a Backup's objects in the order of loading, for the namespace that the Backup is in now.
func Decode(backup *api.OpenStackBackup) (Snapshot, error) {
	var s Snapshot
	var errs []error
	parts := 0
	for _, shelf := range shelves(&backup.Spec) {
		if count := len(shelf.list.Items); count > maxItems {
			return nil, fmt.Errorf("it has %d objects of one kind, and the limit is %d", count, maxItems)
		}
		for i, item := range shelf.list.Items {
			if parts += countParts(item.Raw); parts > maxParts {
				return nil, fmt.Errorf("its objects have more than %d mappings and list entries", maxParts)
			}
			obj := kube.Copy(shelf.kind)
			decoder := json.NewDecoder(bytes.NewReader(item.Raw))
			decoder.DisallowUnknownFields()
			switch err := decoder.Decode(obj); {
			case err != nil:
				errs = append(errs, fmt.Errorf("its %snumber %d is unreadable: %w", Title(shelf.kind), i+1, err))
			case kube.KindOf(obj) != kube.KindOf(shelf.kind):
				errs = append(errs, fmt.Errorf("its %snumber %d is a %s", Title(shelf.kind), i+1, kube.KindOf(obj)))
			case !remade(obj):
				s = append(s, portable(obj, backup.Namespace))
			}
		}
	}
	return s, errors.Join(errs...)
}

// portable returns a copy without what holds only in one cluster at one time. Its controller is known by kind and name.
func portable(original client.Object, namespace string) client.Object {
	obj := kube.Copy(original)
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	if labels[api.LabelNamespace] != "" {
		labels[api.LabelNamespace] = namespace
	}
	delete(annotations, kube.AnnotationPaused)
	meta := metav1.ObjectMeta{Namespace: namespace, Name: obj.GetName(), Labels: labels, Annotations: annotations}
	if ref := ControllerOf(obj); ref != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*ref}
	}
	*obj.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) = meta //nolint:forcetypeassert // as of every typed object

	switch obj := obj.(type) {
	case api.Object:
		obj.GetObjectKind().SetGroupVersionKind(api.KindOf(obj).GroupVersionKind)
		*obj.Progress() = api.Progress{}
	case *corev1.Secret:
		data := map[string][]byte{}
		maps.Copy(data, obj.Data)
		for key, text := range obj.StringData {
			data[key] = []byte(text)
		}
		if obj.Data, obj.StringData = data, nil; obj.Type == "" {
			obj.Type = corev1.SecretTypeOpaque
		}
	}
	return obj
}

// remade reports whether a reconciler makes a Secret or ConfigMap again from what is saved.
// A ControlPlane's are random, and a Deploy's are what it learnt from the hosts.
func remade(obj client.Object) bool {
	if _, ours := obj.(api.Object); ours {
		return false
	}
	maker := obj.GetLabels()[api.LabelController]
	return maker != "" && slices.ContainsFunc(api.Kinds(), func(kind api.Kind) bool {
		switch kind.Object.(type) {
		case *api.OpenStackControlPlane, *api.OpenStackDeploy:
			return false
		}
		return kind.Controller == maker
	})
}
