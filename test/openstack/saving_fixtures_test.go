package openstack

import (
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

type backupRequest = api.OpenStackBackupRequest

// cloudWithGaps leaves controller-1 and compute-1, and nothing on record for the lower names, addresses
// and BareMetalHost. A deployment that was made afresh from the same specs would take all of those.
func (w *world) cloudWithGaps() {
	w.Helper()
	w.inputsAndKey()
	w.addMetal("a", "b")
	w.create(w.plainNetConfig(controlNetwork("br-osp"), "preserveReservations: false"),
		with(plainPlane("ctlplane", "ctlplane"), int64(2), "spec", "virtualMachineRoles", "controller", "roleCount"), w.plainMetalSet(2, "ctlplane"))
	w.cloudIsReady(2)
	w.grove("openstack", "remove-host", "controller-0", "compute-0", "--yes")
	w.cloudIsReady(1)
	w.macs(2)
}

func (w *world) cloudIsReady(count int) {
	w.Helper()
	w.eventually(func() error {
		reaches[controlPlane](w, planeName, api.Provisioned)
		return errors.Join(
			same("machines", len(reaches[vmSet](w, "controller", api.Provisioned).Status.VMHosts), count),
			same("hosts", len(reaches[metalSet](w, "compute", api.Provisioned).Status.BaremetalHosts), count),
			same("published hosts", len(reaches[netConfig](w, configName, api.Configured).Status.Hosts), 2*count+2),
		)
	})
}

// identity is what a restore must bring back. It is read from where the machines and TripleO get it.
type identity struct {
	Hosts     map[string]api.HostAddresses
	Machines  []string
	Metal     map[string]string
	BootData  string
	Passwords string
}

func (w *world) identity() identity {
	w.Helper()
	id := identity{
		Hosts: get[netConfig](w, configName).Status.Hosts, Machines: w.names(foreign.VirtualMachine()), Metal: map[string]string{},
		BootData:  string(get[corev1.Secret](w, "controller-controller-1-networkdata").Data["networkdata"]),
		Passwords: string(get[corev1.Secret](w, api.PasswordsSecret).Data[api.PasswordsKey]),
	}
	for _, name := range w.names(foreign.BareMetalHost()) {
		id.Metal[name] = w.foreign(foreign.BareMetalHost(), metalNamespace, name).GetLabels()[api.LabelHostname]
	}
	return id
}

// identityWithGaps checks that there is something to lose.
func (w *world) identityWithGaps() identity {
	w.Helper()
	id := w.identity()
	w.must(same("the hosts", slices.Sorted(maps.Keys(id.Hosts)), []string{"compute-1", "controller-1", "controlplane", "openstackclient-0"}),
		same("the bare metal", id.Metal, map[string]string{w.ns + "-b": "compute-1"}), same("MACs", len(id.Hosts["compute-1"].MACAddresses), 1),
		contains(id.BootData, id.Hosts["controller-1"].IPAddresses["ctlplane"]), contains(id.Passwords, "AdminPassword"))
	return id
}

func (w *world) request(name, spec string, args ...any) {
	w.Helper()
	w.create(ours("v1beta1", "BackupRequest", name, spec, args...))
}

// save returns the name of a new Backup.
func (w *world) save(args ...string) string {
	w.Helper()
	printed := w.grove(append([]string{"openstack", "backup", "-o", "name", "--timeout=" + patience.String()}, args...)...).stdout
	return strings.TrimPrefix(strings.TrimSpace(printed), "openstackbackup/")
}

// variant stores an edited copy of a Backup.
func (w *world) variant(of, name string, edit func(*api.BackupSpec)) {
	w.Helper()
	backup := &api.OpenStackBackup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: get[api.OpenStackBackup](w, of).Spec}
	edit(&backup.Spec)
	w.create(backup)
}

func (w *world) backups() []*api.OpenStackBackup {
	w.Helper()
	backups, err := director.List(w.Context(), suite.client, &api.OpenStackBackup{}, w.ns)
	w.must(err)
	return backups
}

// course lists the states that a request has been in.
func course(r *backupRequest) (states []api.State) {
	for _, c := range r.Status.Conditions {
		states = append(states, c.Type)
	}
	return states
}

// destroy deletes objects with their children, and waits until they are gone.
func (w *world) destroy(objects ...client.Object) {
	w.Helper()
	w.confirm(objects...)
	for _, obj := range objects {
		w.must(suite.client.Delete(w.Context(), obj, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	}
	for _, obj := range objects {
		w.gone(obj)
	}
}
