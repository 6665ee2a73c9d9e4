package foreign

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/alloc"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Annotations of a PersistentVolumeClaim that say how far CDI has come with filling it.
const (
	AnnotationImportPhase = "cdi.kubevirt.io/storage.pod.phase"
	AnnotationClonePhase  = "cdi.kubevirt.io/clonePhase"
)

// Metal reads a BareMetalHost on behalf of a set.
func Metal(host *unstructured.Unstructured, set *api.OpenStackBaremetalSet) alloc.Metal {
	consumer := func(field string) string { return Text(host, "spec", "consumerRef", field) }
	_, consumed, _ := unstructured.NestedFieldNoCopy(host.Object, "spec", "consumerRef")
	_, labelled := host.GetLabels()[api.LabelController]
	m := alloc.Metal{
		Name: host.GetName(), Labels: host.GetLabels(), State: Text(host, "status", "provisioning", "state"),
		Free: !consumed && !labelled && !Flag(host, "spec", "online") && !kube.Deleting(host) && !kube.Paused(host),
		// The consumer outranks the labels, which may be left over from an earlier claim.
		Ours:     consumer("kind") == "OpenStackBaremetalSet" && consumer("namespace") == set.Namespace && consumer("name") == set.Name,
		Hostname: host.GetLabels()[api.LabelHostname], Marked: api.Marked(host),
		Failed: Text(host, "status", "errorType") == "provisioning error",
	}
	if !consumed && labelled {
		m.Ours = api.Owns(set, host)
	}
	if fields, ok, _ := unstructured.NestedMap(host.Object, "status", "hardware"); ok {
		if hardware := (&alloc.Hardware{}); runtime.DefaultUnstructuredConverter.FromUnstructured(fields, hardware) == nil {
			m.Hardware = hardware
		}
	}
	return m
}

// Seats says what stands behind each hostname of a VMSet, given its machines by name and the names that its IPSet has been told to drop.
func Seats(set *api.OpenStackVMSet, hostnames, dropping []string, machines map[string]*unstructured.Unstructured) map[string]alloc.Seat {
	seats, dropped := map[string]alloc.Seat{}, map[string]bool{}
	for _, host := range dropping {
		dropped[host] = true
	}
	for _, host := range hostnames {
		switch vm := machines[host]; {
		case vm == nil && (dropped[host] || set.Status.VMHosts[host].AnnotatedForDeletion):
			seats[host] = alloc.Left
		case vm == nil:
			seats[host] = alloc.Vacant
		case kube.Deleting(vm):
			seats[host] = alloc.Leaving
		case api.Marked(vm) && !kube.Paused(vm):
			seats[host] = alloc.Marked
		default:
			seats[host] = alloc.Occupied
		}
	}
	return seats
}
