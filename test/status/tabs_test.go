//go:build unix

package status

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	backupcli "github.com/kubectl-grove/grove/plugins/backup/cli"
	"github.com/kubectl-grove/grove/plugins/node"
	nodecli "github.com/kubectl-grove/grove/plugins/node/cli"
	"github.com/kubectl-grove/grove/plugins/openstack"
	openstackcli "github.com/kubectl-grove/grove/plugins/openstack/cli"
	storagecli "github.com/kubectl-grove/grove/plugins/storage/cli"
	"github.com/kubectl-grove/grove/test/harness"
)

func TestTheBackupsAndStorageTabs(t *testing.T) {
	c, folder := demoCluster(t), t.TempDir()
	// The listing caches the backup's receipt.
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	c.withJob(t, "tabs")
	c.grove(t, "backup create %s/monday.tar.gz -n tabs", folder)
	must(t, c.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "tabs", Name: "backup"}}))
	c.grove(t, "backup schedule create nightly s3://backups/tabs --cron @daily --service-account backup --no-encrypt -n tabs --image %s", image)
	d, volumes := deps(), storagecli.Tab()
	// The tab reads Kubernetes' own kinds, and the other tests of this cluster go without the plugin.
	volumes.Plugin = ""
	d.Tabs = append(d.Tabs, backupcli.Tab(), volumes)
	s := open(t, d, c.Kubeconfig, "-n tabs --tab backups --backups "+folder)
	s.see(`› Schedule +nightly`, `Backup +monday\S* +Complete`)
	t.Log(s.text())
	s.press("G", "enter")
	s.see(`(?i)podcliqueset`)

	s.press("5")
	s.see(`No volumes are in use`)
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	must(t, c.Client.Create(t.Context(), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-data"}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: "tabs", Name: "data"},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "csi.example", VolumeHandle: "array.data"}},
	}}))
	must(t, c.Client.Create(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "tabs", Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: "pv-data", StorageClassName: ptr.To(""),
	}}))
	must(t, c.Client.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "tabs", Name: "reader"}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Image: image}},
		Volumes:    []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}},
	}}))
	s.see(`› .*reader`, `pv-data`)
	t.Log(s.text())
	s.press("enter")
	s.see(`Handle: +array.data`, `Pods that use it`)
}

// It is not parallel, since it turns plugins on and off.
func TestOnlyTheTabsOfEnabledPluginsAreShown(t *testing.T) {
	c, d := demoCluster(t), deps()
	c.withNamespace(t, "cloud")
	must(t, c.Client.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "cloud", Name: "tenant"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant"}},
	}))
	d.Plugins, d.Tabs = append(d.Plugins, node.Plugin(), openstack.Plugin()), append(d.Tabs, nodecli.Tab(), openstackcli.Tab())
	install := func(flags string) {
		_, err := execute(t.Context(), d, c.Kubeconfig, "install --no-agent "+flags)
		must(t, err)
	}
	shows := func(on bool, tabs string) {
		t.Helper()
		for _, user := range []string{"", "--as tenant"} {
			// The standard roles follow a moment later.
			must(t, harness.Eventually(t.Context(), 100*time.Millisecond, func() error {
				_, err := execute(t.Context(), d, c.Kubeconfig, "status -n cloud --tab openstack "+user)
				if on {
					return err
				} else if err != nil && strings.Contains(err.Error(), "kubectl grove install --enable openstack") {
					return nil
				}
				return errors.Join(errors.New("--tab does not say how to turn the plugin on"), err)
			}))
			s := open(t, d, c.Kubeconfig, "-n cloud "+user)
			s.see(`^ 1 Jobs +2 Topology +3 Queue` + tabs + ` *$`)
			must(t, s.quit())
		}
	}
	shows(false, "")
	install("--enable node,openstack")
	shows(true, " +4 Nodes +5 OpenStack")

	create := func(paths string) error {
		cmd := exec.CommandContext(t.Context(), c.Kubectl, "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir(), "-n", "cloud", "create", "--validate=false", "-f", paths)
		cmd.Dir = repoRoot
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}
	must(t, harness.Eventually(t.Context(), 100*time.Millisecond, func() error { return create("examples/openstack/networks.yaml") }))

	s := open(t, d, c.Kubeconfig, "-n cloud --tab nodes")
	s.see(`› b1-r1-n1 .*never`)
	s.press("5")
	s.see(`› \S*/networks`)
	s.press("y")
	s.see(`kind: OpenStackNetConfig`)

	// The CRDs stay.
	install("--disable node,openstack")
	shows(false, "")
}
