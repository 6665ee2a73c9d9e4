package openstack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

const confirmation = "grove.io/confirm-delete"

// confirm agrees to the loss of what these objects hold.
func (w *world) confirm(objects ...client.Object) {
	w.Helper()
	for _, obj := range objects {
		w.patch(obj, `{metadata: {annotations: {%s: "true"}}}`, confirmation)
	}
}

// protected waits until the API server refuses to delete an object. The policies learn of a set a moment after its status is written.
func (w *world) protected(obj client.Object, words ...string) {
	w.Helper()
	w.eventually(func() error {
		err := suite.client.Delete(w.Context(), obj, client.DryRunAll)
		return errors.Join(same("deleting "+obj.GetName()+" is forbidden", apierrors.IsForbidden(err), true), contains(fmt.Sprint(err), words...))
	})
}

// deleteUnconfirmed leaves an object as a deletion does that passes no admission, such as that of its CRD.
func (w *world) deleteUnconfirmed(obj client.Object) {
	w.Helper()
	w.patch(obj, `{metadata: {annotations: {%s: "true", grove.io/paused: "true"}}}`, confirmation)
	w.delete(obj)
	w.patch(obj, `{metadata: {annotations: null}}`)
}

func TestAStrayDeleteDestroysNothing(t *testing.T) {
	w := withAgent(t)
	w.inputsAndKey()
	w.addMetal("a")
	config, metal := w.plainNetConfig(controlNetwork("br-osp"), ""), w.plainMetalSet(1, "ctlplane")
	w.create(config, with(plainPlane("ctlplane", "ctlplane"), int64(1), "spec", "virtualMachineRoles", "controller", "roleCount"), metal)
	w.cloudIsReady(1)
	plane, vms, vm, passwords := get[controlPlane](w, planeName), get[vmSet](w, "controller"), w.vm("controller-0"), get[corev1.Secret](w, api.PasswordsSecret)
	// KubeVirt and CDI would make these two.
	volume := object(`{apiVersion: cdi.kubevirt.io/v1beta1, kind: DataVolume, metadata: {name: controller-0-%.4s}, spec: {source: {blank: {}}}}`, vms.UID)
	volume.SetOwnerReferences(kube.OwnedBy(vm, vm.GroupVersionKind()))
	w.create(volume)
	disk := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: volume.GetName(), OwnerReferences: kube.OwnedBy(volume, volume.GroupVersionKind())},
		Spec:       get[corev1.PersistentVolumeClaim](w, "controller-base-img").Spec,
	}
	w.create(disk)

	t.Log("whatever holds machines, disks or their keys needs a confirmation")
	for _, obj := range []client.Object{
		vms, metal, vm, w.metal("a"), plane, config, get[api.OpenStackClient](w, "openstackclient"), passwords, get[corev1.Secret](w, api.SSHSecret), volume, disk,
	} {
		w.protected(obj, "kubectl annotate -n "+obj.GetNamespace(), obj.GetName()+" "+confirmation+"=true")
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
	w.confirm(namespace)
	w.protected(namespace, "kubectl annotate -n "+w.ns, "set")
	w.must(same("deleting all Secrets is forbidden", apierrors.IsForbidden(suite.client.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(w.ns), client.DryRunAll)), true))
	for _, other := range []client.Object{get[corev1.Secret](w, "userpassword"), get[corev1.PersistentVolumeClaim](w, "controller-base-img")} {
		w.must(suite.client.Delete(t.Context(), other, client.DryRunAll))
	}

	t.Log("a deletion that passes no admission waits for one")
	w.deleteUnconfirmed(metal)
	w.deleteUnconfirmed(vms)
	reaches[metalSet](w, "compute", api.Error, "DeletionNotConfirmed", confirmation+"=true", "--cascade=orphan")
	reaches[vmSet](w, "controller", api.Error, "DeletionNotConfirmed")
	w.deleteUnconfirmed(plane)
	reaches[controlPlane](w, planeName, api.Error, "DeletionNotConfirmed")
	w.must(hasFields(w.vm("controller-0"), `metadata: {uid: %q, deletionTimestamp: null}`, vm.GetUID()), hasFields(w.metal("a"), `spec: {online: true}`))

	t.Log("the ControlPlane's confirmation covers its own machines, and leaves the bare metal its credentials")
	w.confirm(plane)
	for _, obj := range []client.Object{plane, vms, vm, get[api.OpenStackClient](w, "openstackclient")} {
		w.gone(obj)
	}
	kept := get[corev1.Secret](w, passwords.Name)
	w.must(same("the passwords", kept.Data, passwords.Data), same("their owners", kept.OwnerReferences, nil), same("the wipes", suite.players.count("wipe", metalNamespace, w.ns+"-a"), 0))

	t.Log("with the last machine goes the protection")
	w.confirm(metal)
	w.gone(metal)
	w.must(same("the claimed hosts", w.names(foreign.BareMetalHost()), nil))
	for _, obj := range []client.Object{w.metal("a"), kept, config, namespace} {
		w.eventually(func() error { return suite.client.Delete(t.Context(), obj, client.DryRunAll) })
	}
}

func TestLostCredentialsAreNotReplacedUnasked(t *testing.T) {
	w := withAgent(t)
	w.inputsAndKey()
	w.create(w.oneNetConfig(), with(w.onePlane(), int64(1), "spec", "virtualMachineRoles", "controller", "roleCount"))
	reaches[controlPlane](w, planeName, api.Provisioned)
	backup, passwords, keys := w.save(), get[corev1.Secret](w, api.PasswordsSecret), get[corev1.Secret](w, api.SSHSecret)
	saved := passwords.DeepCopy().Data
	w.confirm(passwords, keys)
	w.delete(keys)
	w.delete(passwords)
	reaches[controlPlane](w, planeName, api.Error, "CredentialsLost", api.PasswordsSecret, api.SSHSecret, "openstack restore")
	w.must(same("one was made again", director.Exists(get[corev1.Secret](w, passwords.Name)) || director.Exists(get[corev1.Secret](w, keys.Name)), false))
	w.grove("openstack", "restore", backup, "--wait", "--timeout="+patience.String())
	w.must(same("the passwords", get[corev1.Secret](w, passwords.Name).Data, saved))

	t.Log("an emptied Secret is lost too, and new values are drawn once, on request")
	w.patch(get[corev1.Secret](w, passwords.Name), `{data: null}`)
	plane := reaches[controlPlane](w, planeName, api.Error, "CredentialsLost", "grove.io/new-credentials="+api.PasswordsSecret)
	w.patch(plane, `{metadata: {annotations: {grove.io/new-credentials: %s}}}`, api.PasswordsSecret)
	w.eventually(func() error {
		return same("the request", reaches[controlPlane](w, planeName, api.Provisioned).Annotations["grove.io/new-credentials"], "")
	})
	w.must(contains(string(get[corev1.Secret](w, passwords.Name).Data[api.PasswordsKey]), "AdminPassword"))
}

func TestNoConfigMapHoldsAPassword(t *testing.T) {
	w := withAgent(t)
	file := filepath.Join(t.TempDir(), "site.yaml")
	text := "parameter_defaults: {RegistryPassword: " + adminPassword + "}\n"
	w.must(os.WriteFile(file, []byte(text), 0o600))
	// These two are as the first release left them: the environments of generate -e, and a finished Deploy's exports.
	w.create(w.generatorsGitSecret(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "envs"}, Data: map[string]string{"site.yaml": text, "other.yaml": "{}"}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "rendered"}, Data: map[string]string{"rendered-tripleo-config.yaml": "{}"}},
		ours("v1beta1", "ConfigGenerator", "default", `gitSecret: git, heatEnvConfigMap: envs, imageURL: registry.example/tools:1, ephemeralHeatSettings: {%s},
			debug: {skipWaiting: true, openStackRelease: train, tripleoDeployConfigOverride: rendered}`, heatImages))
	old := &deployment{ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: map[string]string{kube.AnnotationPaused: "true"}}, Spec: api.DeploySpec{ConfigGenerator: "default", ConfigVersion: "v1"}}
	w.create(old)
	w.must(setStatus(t.Context(), old, foreign.Fields{"run": api.DeployRun{ConfigVersion: "v1", Result: api.RunSucceeded}}))
	exports := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "tripleo-exports-old", Labels: api.OwnerSelector(old), OwnerReferences: kube.OwnedBy(old, api.KindOf(old).GroupVersionKind)},
		Data:       map[string]string{"ctlplane-export.yaml": text},
	}
	w.create(exports)

	w.patch(old, `{metadata: {annotations: null}}`)
	w.gone(exports)
	moved := get[corev1.Secret](w, exports.Name)
	w.must(same("the exports", string(moved.Data["ctlplane-export.yaml"]), text), same("they are the Deploy's", metav1.IsControlledBy(moved, old), true))

	t.Log("an environment that is given again moves to a Secret, and the version stays")
	pod, first := w.generating()
	w.makeVersion(pod, first)
	w.generated(first.Hash)
	w.must(contains(w.grove("openstack", "generate", "-e", file, "--wait", "--timeout="+patience.String()).stdout, first.Hash+" is ready"),
		same("a ConfigMap has the password", strings.Contains(w.kubectl(suite.Kubeconfig, "get", "configmaps", "-o", "yaml").stdout, adminPassword), false),
		same("what is left in the ConfigMap", get[corev1.ConfigMap](w, "envs").Data, map[string]string{"other.yaml": "{}"}))
	w.patch(get[corev1.ConfigMap](w, "envs"), `{data: {site.yaml: "{}"}}`)
	reaches[configGenerator](w, "default", api.Waiting, "EnvironmentAmbiguous", "site.yaml")
}

func TestMachinesFromAClonedImageKeepTheirWiringAndAddresses(t *testing.T) {
	w := withAgent(t)
	w.inputsAndKey()
	image := get[corev1.PersistentVolumeClaim](w, "controller-base-img")
	volume := object(`{apiVersion: cdi.kubevirt.io/v1beta1, kind: DataVolume, metadata: {name: %s}, spec: {source: {pvc: {namespace: images, name: golden}}}}`, image.Name)
	w.create(volume)
	w.patch(image, `{metadata: {annotations: null, ownerReferences: [{apiVersion: cdi.kubevirt.io/v1beta1, kind: DataVolume, name: %s, uid: %q, controller: true}]}}`, image.Name, volume.GetUID())
	w.must(setStatus(t.Context(), volume, foreign.Fields{"phase": "CSICloneInProgress"}))
	set := plainVMSet("db", "Database", 1)
	w.create(w.plainNetConfig(controlNetwork("br-osp")+","+network("Api", "api", "br-osp", "172.17.0", 10, ""), ""), set)
	reaches[vmSet](w, "db", api.Waiting, "BaseImageNotReady", "CSICloneInProgress")
	w.must(setStatus(t.Context(), volume, foreign.Fields{"phase": "Succeeded"}))
	w.patch(set, `{spec: {cores: 3}}`)
	reaches[vmSet](w, "db", api.Provisioned)

	t.Log("a new machine has its interfaces in the order of the others")
	w.patch(set, `{spec: {networks: [ctlplane, api]}}`)
	reaches[vmSet](w, "db", api.Provisioned)
	w.patch(set, `{spec: {vmCount: 2}}`)
	reaches[vmSet](w, "db", api.Provisioned)
	for _, host := range []string{"database-0", "database-1"} {
		w.must(hasFields(w.vm(host), `spec: {template: {spec: {networks: [{name: default}, {name: ctlplane}, {name: api}]}}}`))
	}

	t.Log("the address that a host is moved from goes to no other")
	w.patch(get[netConfig](w, configName), `{spec: {reservations: {database-0: {ipReservations: {ctlplane: 172.22.0.200}}}}}`)
	w.reserved("ctlplane", addresses{"database-0": "172.22.0.200", "database-1": "172.22.0.101"})
	w.create(ours("v1beta1", "IPSet", "other", `roleName: Other, hostCount: 1`))
	w.must(same("the next address", reaches[ipSet](w, "other", api.Provisioned).Status.Hosts["other-0"].IPAddresses["ctlplane"], "172.22.0.102/24"))
}
