package openstack

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

const (
	configName   = "openstacknetconfig"
	planeName    = "overcloud"
	rootPassword = "r00t {{ 7*7 }} \"pass\""
	imageURL     = "https://images.example/os.qcow2.xz"
	labelWorld   = "test.grove.io/world"
)

type (
	netConfig    = api.OpenStackNetConfig
	controlPlane = api.OpenStackControlPlane
	vmSet        = api.OpenStackVMSet
	metalSet     = api.OpenStackBaremetalSet
	ipSet        = api.OpenStackIPSet
	imageServer  = api.OpenStackProvisionServer
	addresses    = map[string]string
)

func ours(version, kind, name, spec string, args ...any) *unstructured.Unstructured {
	return object("{apiVersion: %s/%s, kind: OpenStack%s, metadata: {name: %s}, spec: {%s}}", api.Group, version, kind, name, fmt.Sprintf(spec, args...))
}

// sample is the original operator's sample of that name where those are at hand, and else our own equivalent.
func (w *world) sample(name string, own *unstructured.Unstructured) *unstructured.Unstructured {
	w.Helper()
	if !suite.shared {
		return own
	}
	data, err := os.ReadFile(sharedData + "/openstack/samples/osp-director_" + name + ".yaml")
	w.must(err)
	return object("%s", strings.ReplaceAll(string(data), "name: br-osp\n", "name: br-osp"+w.suffix+"\n"))
}

func bridge(name, port string) string {
	return fmt.Sprintf(`{nodeNetworkConfigurationPolicy: {desiredState: {interfaces: [{name: %s, type: linux-bridge, state: up, bridge: {port: [{name: %s}]}}]}}}`, name, port)
}

// network is a /24 whose range ends at .250.
func network(name, lower, attach, prefix string, start int, extra string) string {
	return fmt.Sprintf(`{name: %s, nameLower: %[2]s, %[6]s subnets: [{name: %[2]s, attachConfiguration: %[3]s,
		ipv4: {cidr: %[4]s.0/24, allocationStart: %[4]s.%[5]d, allocationEnd: %[4]s.250, gateway: %[4]s.1}}]}`, name, lower, attach, prefix, start, extra)
}

func controlNetwork(attach string) string {
	return network("Control", "ctlplane", attach, "172.22.0", 100, "")
}

func (w *world) plainNetConfig(networks, extra string) *unstructured.Unstructured {
	return ours("v1beta1", "NetConfig", configName, `domainName: cloud.example, dnsServers: [172.22.0.1], attachConfigurations: {br-osp: %s}, networks: [%s], %s`,
		bridge("br-osp"+w.suffix, "eth1"), networks, extra)
}

func (w *world) oneNetConfig() *unstructured.Unstructured {
	return w.sample("v1beta1_openstacknetconfig_single_net", w.plainNetConfig(controlNetwork("br-osp"),
		`reservations: {controlplane: {ipReservations: {ctlplane: 172.22.0.110}}, openstackclient-0: {ipReservations: {ctlplane: 172.22.0.251}}}`))
}

// fullNetConfig is for one test only, since two of its bridges have fixed names.
func (w *world) fullNetConfig() *unstructured.Unstructured {
	return w.sample("v1beta1_openstacknetconfig", ours("v1beta1", "NetConfig", configName, `domainName: cloud.example,
		attachConfigurations: {br-ctlplane: %s, br-ex: %s, br-osp: %s}, networks: [%s],
		ovnBridgeMacMappings: {physNetworks: [{name: datacentre}, {name: datacentre2, macPrefix: "fa:16:3b"}]},
		reservations: {
			controlplane: {ipReservations: {ctlplane: 172.22.0.110}},
			openstackclient-0: {ipReservations: {ctlplane: 172.22.0.251, external: 10.0.0.251, internal_api: 172.17.0.251}},
			compute-0: {ipReservations: {ctlplane: 172.22.0.140, internal_api: 172.17.0.40, tenant: 172.20.0.40},
				macReservations: {datacentre: "fa:16:3a:bb:bb:bb", datacentre2: "fa:16:3b:bb:bb:bb"}}}`,
		bridge("br-ctlplane", "eth0"), bridge("br-ex-osp", "eth2"), bridge("br-osp"+w.suffix, "eth1"), strings.Join([]string{
			controlNetwork("br-ctlplane"), network("External", "external", "br-ex", "10.0.0", 10, ""),
			network("InternalApi", "internal_api", "br-osp", "172.17.0", 10, ""), network("Storage", "storage", "br-osp", "172.18.0", 10, ""),
			network("StorageMgmt", "storage_mgmt", "br-osp", "172.19.0", 10, ""), network("Tenant", "tenant", "br-osp", "172.20.0", 10, "vip: false,"),
		}, ",")))
}

const machine = `cores: 2, memory: 4, rootDisk: {diskSize: 20, baseImageVolumeName: controller-base-img}`

func plainPlane(networks, clientNetworks string) *unstructured.Unstructured {
	return ours("v1beta2", "ControlPlane", planeName, `openStackClientImageURL: registry.example/tools:1, passwordSecret: userpassword, openStackClientNetworks: [%s],
		virtualMachineRoles: {controller: {roleName: Controller, roleCount: 0, networks: [%s], %s}}`, clientNetworks, networks, machine)
}

func (w *world) onePlane() *unstructured.Unstructured {
	return w.sample("v1beta2_openstackcontrolplane_single_net", plainPlane("ctlplane", "ctlplane"))
}

func (w *world) fullPlane() *unstructured.Unstructured {
	return w.sample("v1beta2_openstackcontrolplane", plainPlane("ctlplane, external, internal_api, storage, storage_mgmt, tenant", "ctlplane, external, internal_api"))
}

func plainVMSet(name, role string, count int) *unstructured.Unstructured {
	return ours("v1beta2", "VMSet", name, `roleName: %s, vmCount: %d, networks: [ctlplane], isTripleoRole: true, deploymentSSHSecret: osp-controlplane-ssh-keys, %s`, role, count, machine)
}

func (w *world) plainMetalSet(count int, networks string) *unstructured.Unstructured {
	return ours("v1beta1", "BaremetalSet", "compute", `roleName: Compute, count: %d, networks: [%s], ctlplaneInterface: eno1, baseImageUrl: %q,
		deploymentSSHSecret: osp-controlplane-ssh-keys, passwordSecret: userpassword, bmhLabelSelector: {%s: %s}`, count, networks, imageURL, labelWorld, w.ns)
}

func plainServer(name string, port int) *unstructured.Unstructured {
	return ours("v1beta1", "ProvisionServer", name, `port: %d, baseImageUrl: %q`, port, imageURL)
}

func with(obj *unstructured.Unstructured, value any, path ...string) *unstructured.Unstructured {
	if err := unstructured.SetNestedField(obj.Object, value, path...); err != nil {
		panic(err)
	}
	return obj
}

// inputs supplies what a user does: a password, and an image that CDI has imported.
func (w *world) inputs() {
	w.Helper()
	w.create(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "userpassword"}, StringData: map[string]string{"NodeRootPassword": rootPassword}},
		&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "controller-base-img", Annotations: map[string]string{"cdi.kubevirt.io/storage.pod.phase": "Succeeded"}},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		})
}

// inputsAndKey is inputs for a namespace in which no ControlPlane is to make a key.
func (w *world) inputsAndKey() {
	w.Helper()
	w.inputs()
	w.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "osp-controlplane-ssh-keys"}, StringData: map[string]string{"authorized_keys": "ssh-ed25519 AAAA test\n"}})
}

// addMetal registers hosts that only this test's sets select.
func (w *world) addMetal(names ...string) {
	w.Helper()
	for _, name := range names {
		host := object(`{apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {namespace: %s, name: %s-%s, labels: {%s: %[2]s}}, spec: {online: false}}`,
			metalNamespace, w.ns, name, labelWorld)
		w.must(suite.client.Create(w.Context(), host))
		host.SetResourceVersion("")
		w.must(setStatus(w.Context(), host, foreign.Fields{
			"errorCount": 0, "errorMessage": "", "operationalStatus": "OK", "poweredOn": false, "provisioning": foreign.Fields{"ID": name, "state": "available"},
			"hardware": foreign.Fields{"ramMebibytes": 65536, "cpu": foreign.Fields{"arch": "x86_64", "count": 16, "clockMegahertz": 2400.5}},
		}))
	}
}

func (w *world) metal(name string) *unstructured.Unstructured {
	w.Helper()
	return w.foreign(foreign.BareMetalHost(), metalNamespace, w.ns+"-"+name)
}

func (w *world) vm(name string) *unstructured.Unstructured {
	w.Helper()
	return w.foreign(foreign.VirtualMachine(), w.ns, name)
}

func (w *world) mark(machines ...client.Object) {
	w.Helper()
	for _, machine := range machines {
		w.patch(machine, `{metadata: {annotations: {%s: "Yes"}}}`, api.AnnotationDeleteHost)
	}
}

func (w *world) scaleControllers(count int) {
	w.Helper()
	w.patch(get[controlPlane](w, planeName), `{spec: {virtualMachineRoles: {controller: {roleCount: %d}}}}`, count)
}

// published waits until the NetConfig gives exactly these addresses to each of these hosts.
func (w *world) published(want map[string]addresses) {
	w.Helper()
	w.eventually(func() error {
		hosts, got := get[netConfig](w, configName).Status.Hosts, map[string]addresses{}
		for name := range want {
			got[name] = hosts[name].IPAddresses
		}
		return same("the published addresses", got, want)
	})
}

// reserved waits until a Net's status has just these reservations. A deleted one is written with a minus.
func (w *world) reserved(net string, want addresses) {
	w.Helper()
	w.eventually(func() error {
		status, got := get[api.OpenStackNet](w, net).Status, addresses{}
		for host, held := range status.Reservations {
			if got[host] = held.IP; held.Deleted {
				got[host] = "-" + held.IP
			}
		}
		if err := same("the reservations of "+net, got, want); err != nil {
			return err
		}
		return same("their count", status.ReservedIPCount, len(want))
	})
}

// macs waits until so many MAC addresses are reserved, of which these hosts' are deleted.
func (w *world) macs(count int, deleted ...string) (held map[string]api.HostMACs) {
	w.Helper()
	w.eventually(func() error {
		status := reaches[api.OpenStackMACAddress](w, configName, api.Created).Status
		held = status.MACReservations
		got := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(host string) bool { return !held[host].Deleted })
		if err := same("the hosts whose MACs are deleted", got, deleted); err != nil {
			return err
		}
		return same("the count of MACs", status.ReservedMACCount, count)
	})
	return held
}
