package vmset

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

type fields = foreign.Fields

// nic is an interface on a Multus network, bound as a bridge or as sriov.
type nic struct{ name, network, binding string }

// blueprint is what a set's machines have in common.
type blueprint struct {
	set    *api.OpenStackVMSet
	labels map[string]string
	uplink roster.Uplink
	nics   []nic
}

func userDataName(set *api.OpenStackVMSet) string { return set.Name + "-cloudinit" }

func networkDataName(set *api.OpenStackVMSet, host string) string {
	return set.Name + "-" + host + "-networkdata"
}

// shape writes our part of a VirtualMachine, and keeps what KubeVirt and its webhooks have added.
func (b *blueprint) shape(vm *unstructured.Unstructured) {
	host, spec := vm.GetName(), &b.set.Spec
	disks, volumes, templates := b.storage(vm)
	interfaces := []fields{{"name": "default", "model": "virtio", "masquerade": fields{}}}
	networks := []fields{{"name": "default", "pod": fields{}}}
	for _, n := range b.nics {
		iface := fields{"name": n.name, n.binding: fields{}}
		if n.binding == "bridge" {
			iface["model"] = "virtio"
		}
		interfaces, networks = append(interfaces, iface), append(networks, fields{"name": n.name, "multus": fields{"networkName": n.network}})
	}
	machine := fields{
		"hostname": host, "terminationGracePeriodSeconds": 0, "evictionStrategy": evictionStrategy(&spec.Machine, vm),
		"nodeSelector": spec.NodeSelector, "affinity": spread(b.set.Name), "dnsPolicy": nil, "dnsConfig": nil,
		"networks": networks, "volumes": volumes,
		"domain": fields{
			"cpu":             fields{"cores": spec.Cores},
			"resources":       fields{"requests": fields{"memory": resource.NewQuantity(int64(spec.Memory)<<30, resource.BinarySI)}},
			"ioThreadsPolicy": orNil(spec.IOThreadsPolicy),
			"devices": fields{
				"disks": disks, "interfaces": interfaces, "rng": fields{},
				"networkInterfaceMultiqueue": true, "blockMultiQueue": orNil(spec.BlockMultiQueue),
			},
		},
	}
	if len(b.uplink.DNSServers) > 0 {
		machine["dnsPolicy"], machine["dnsConfig"] = corev1.DNSNone, roster.PodDNS(b.uplink.DNSServers, b.uplink.DNSSearch)
	}
	labels := kube.Merge(b.labels, map[string]string{api.LabelHostname: host, "kubevirt.io/vm": host})
	merge(vm.Object, foreign.Plain(fields{"spec": fields{
		"runStrategy": spec.RunStrategy, "dataVolumeTemplates": templates,
		"template": fields{"metadata": fields{"labels": labels}, "spec": machine},
	}}))
}

func (b *blueprint) storage(vm *unstructured.Unstructured) (disks, volumes, templates []fields) {
	// A machine that was adopted keeps the volumes that are named after its first owner.
	base := fmt.Sprintf("%s-%.4s", vm.GetName(), b.set.UID)
	attached, _, _ := unstructured.NestedSlice(vm.Object, "spec", "template", "spec", "volumes")
	if root := named(attached, api.RootDiskName); root != nil {
		name, _, _ := unstructured.NestedString(root, "dataVolume", "name")
		base = cmp.Or(name, base)
	}
	attach := func(name string, disk, volume fields) {
		disk["name"], disk["disk"], volume["name"] = name, fields{"bus": "virtio"}, name
		disks, volumes = append(disks, disk), append(volumes, volume)
	}
	claim := func(disk api.Disk, volume string, source, settings fields) {
		settings["dedicatedIOThread"] = orNil(disk.DedicatedIOThread)
		attach(disk.Name, settings, fields{"dataVolume": fields{"name": volume}})
		pvc := fields{
			"accessModes": []string{disk.StorageAccessMode}, "volumeMode": disk.StorageVolumeMode,
			"resources": fields{"requests": fields{"storage": fmt.Sprintf("%dGi", disk.DiskSize)}},
		}
		if disk.StorageClass != "" {
			pvc["storageClassName"] = disk.StorageClass
		}
		templates = append(templates, fields{"metadata": fields{"name": volume}, "spec": fields{"source": source, "pvc": pvc}})
	}

	root := b.set.Spec.Root()
	claim(root, base, fields{"pvc": fields{"namespace": b.set.Namespace, "name": root.BaseImageVolumeName}}, fields{"bootOrder": 1})
	attach("cloudinitdisk", fields{}, fields{"cloudInitNoCloud": fields{
		"secretRef": fields{"name": userDataName(b.set)}, "networkDataSecretRef": fields{"name": networkDataName(b.set, vm.GetName())},
	}})
	attach("fencingdisk", fields{"serial": "fencingdisk"}, fields{"secret": fields{"secretName": fencingKubeconfig}})
	for _, disk := range b.set.Spec.AdditionalDisks {
		claim(disk, base+"-"+disk.Name, fields{"blank": fields{}}, fields{})
	}
	return disks, volumes, templates
}

// evictionStrategy is None for a machine that cannot migrate, which would otherwise block the draining of its node.
func evictionStrategy(m *api.Machine, vm *unstructured.Unstructured) string {
	modes := []string{m.Root().StorageAccessMode}
	for _, disk := range m.AdditionalDisks {
		modes = append(modes, disk.StorageAccessMode)
	}
	// A disk that has been dropped from the spec is still attached.
	templates, _, _ := unstructured.NestedSlice(vm.Object, "spec", "dataVolumeTemplates")
	for _, template := range templates {
		volume, _ := template.(fields)
		attached, _, _ := unstructured.NestedStringSlice(volume, "spec", "pvc", "accessModes")
		modes = append(modes, attached...)
	}
	if slices.Contains(modes, string(corev1.ReadWriteOnce)) {
		return "None"
	}
	return cmp.Or(m.EvictionStrategy, "LiveMigrate")
}

func spread(set string) corev1.Affinity {
	return corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey: corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: api.LabelName, Operator: metav1.LabelSelectorOpIn, Values: []string{set}},
			}},
		}}},
	}}
}

func orNil[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// merge lays want over have, where nil removes a field. Devices and volumes are added at the end and never removed,
// so that the guest's names for them stay, and only a disk's settings can change.
func merge(have, want fields) {
	for key, value := range want {
		switch value := value.(type) {
		case nil:
			delete(have, key)
		case fields:
			inner, ok := have[key].(fields)
			if !ok || key == "nodeSelector" || key == "dnsConfig" || key == "podAntiAffinity" {
				inner = fields{}
			}
			merge(inner, value)
			have[key] = inner
		case []any:
			have[key] = mergeList(key, have[key], value)
		default:
			have[key] = value
		}
	}
}

func mergeList(key string, old any, want []any) []any {
	if !slices.Contains([]string{"disks", "interfaces", "networks", "volumes", "dataVolumeTemplates"}, key) {
		return want
	}
	list, _ := old.([]any)
	for _, item := range want {
		wanted, _ := item.(fields)
		switch present := named(list, nameOf(wanted)); {
		case present == nil:
			present = fields{}
			merge(present, wanted)
			list = append(list, present)
		case key == "disks":
			merge(present, wanted)
		}
	}
	return list
}

func named(list []any, name string) fields {
	for _, item := range list {
		if item, ok := item.(fields); ok && nameOf(item) == name {
			return item
		}
	}
	return nil
}

func nameOf(item fields) string {
	name, _ := item["name"].(string)
	inner, _, _ := unstructured.NestedString(item, "metadata", "name")
	return cmp.Or(name, inner)
}
