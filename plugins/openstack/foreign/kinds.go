// Package foreign reaches the kinds of other projects, whose CRDs may be absent.
package foreign

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Kind is a kind of another project.
type Kind struct {
	schema.GroupVersionResource
	Name, Project string
}

func kind(group, version, resource, name, project string) Kind {
	return Kind{schema.GroupVersionResource{Group: group, Version: version, Resource: resource}, name, project}
}

// NodePolicy configures the nodes' interfaces.
func NodePolicy() Kind {
	return kind("nmstate.io", "v1", "nodenetworkconfigurationpolicies", "NodeNetworkConfigurationPolicy", "NMState")
}

// AttachmentDefinition offers a network to pods and machines.
func AttachmentDefinition() Kind {
	return kind("k8s.cni.cncf.io", "v1", "network-attachment-definitions", "NetworkAttachmentDefinition", "Multus")
}

// SRIOVNetwork offers virtual functions to a namespace.
func SRIOVNetwork() Kind {
	return kind("sriovnetwork.openshift.io", "v1", "sriovnetworks", "SriovNetwork", "the SR-IOV network operator")
}

// SRIOVPolicy divides a port into virtual functions.
func SRIOVPolicy() Kind {
	return kind("sriovnetwork.openshift.io", "v1", "sriovnetworknodepolicies", "SriovNetworkNodePolicy", "the SR-IOV network operator")
}

// VirtualMachine is KubeVirt's.
func VirtualMachine() Kind {
	return kind("kubevirt.io", "v1", "virtualmachines", "VirtualMachine", "KubeVirt")
}

// VirtualMachineInstance is a VirtualMachine while it runs.
func VirtualMachineInstance() Kind {
	return kind("kubevirt.io", "v1", "virtualmachineinstances", "VirtualMachineInstance", "KubeVirt")
}

// DataVolume is a machine's disk. KubeVirt makes it from the machine's template.
func DataVolume() Kind {
	return kind("cdi.kubevirt.io", "v1beta1", "datavolumes", "DataVolume", "CDI")
}

// BareMetalHost is Metal3's.
func BareMetalHost() Kind {
	return kind("metal3.io", "v1alpha1", "baremetalhosts", "BareMetalHost", "Metal3")
}

// Provisioning is OpenShift's configuration of Metal3.
func Provisioning() Kind {
	return kind("metal3.io", "v1alpha1", "provisionings", "Provisioning", "the cluster bare-metal operator")
}

// NotServedError means that a kind's CRD is not installed.
type NotServedError struct{ Kind Kind }

func (e *NotServedError) Error() string {
	return fmt.Sprintf("CRD %s is missing; install %s", e.Kind.GroupResource(), e.Kind.Project)
}

// NotServed reports whether an error is a NotServedError.
func NotServed(err error) bool {
	var missing *NotServedError
	return errors.As(err, &missing)
}

// New returns an empty object of the kind.
func (k Kind) New(namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(k.GroupVersion().WithKind(k.Name))
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// List reads objects of the kind.
func (k Kind) List(ctx context.Context, reader client.Reader, opts ...client.ListOption) ([]*unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(k.GroupVersion().WithKind(k.Name + "List"))
	switch err := reader.List(ctx, &list, opts...); {
	case kube.Absent(err):
		return nil, &NotServedError{k}
	case err != nil:
		return nil, fmt.Errorf("list %s: %w", k.GroupResource(), err)
	}
	return kube.Pointers(list.Items), nil
}

// Read returns the object, or a new one if there is none. It lists, since a get answers alike for a missing object and a removed CRD.
func (k Kind) Read(ctx context.Context, reader client.Reader, namespace, name string) (*unstructured.Unstructured, error) {
	found, err := k.List(ctx, reader, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: name})
	if len(found) == 0 {
		return k.New(namespace, name), err
	}
	return found[0], nil
}

// Fields is part of a foreign object.
type Fields = map[string]any

// Plain turns Go values into those that a decoded object holds, so that the two can be compared.
func Plain(value any) Fields {
	var fields Fields
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	if err != nil {
		panic(err) // the callers pass literals and API types
	}
	return fields
}

// SetSpec replaces the given fields of the spec, removes those that are nil, and leaves the others to the kind's own defaults.
func SetSpec(obj *unstructured.Unstructured, fields Fields) {
	spec, ok := obj.Object["spec"].(Fields)
	if !ok {
		spec = Fields{}
	}
	for key, value := range Plain(fields) {
		if spec[key] = value; value == nil {
			delete(spec, key)
		}
	}
	obj.Object["spec"] = spec
}

// Text reads a string, which is empty if absent.
func Text(obj *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(obj.Object, path...)
	return text
}

// Flag reads a boolean, which is false if absent.
func Flag(obj *unstructured.Unstructured, path ...string) bool {
	flag, _, _ := unstructured.NestedBool(obj.Object, path...)
	return flag
}
