//go:build unix

package status

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	t.Parallel()
	c, folder := demoCluster(t), t.TempDir()
	c.withJob(t, "tabs")
	c.grove(t, "backup create %s/monday.tar.gz -n tabs", folder)
	must(t, c.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "tabs", Name: "backup"}}))
	c.grove(t, "backup schedule create nightly s3://backups/tabs --cron @daily --service-account backup --no-encrypt -n tabs --image %s", image)
	d := deps()
	d.Tabs = append(d.Tabs, backupcli.Tab(), storagecli.Tab())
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

func TestTheNodesAndOpenStackTabs(t *testing.T) {
	t.Parallel()
	c, d := demoCluster(t), deps()
	c.withNamespace(t, "cloud")
	d.Plugins, d.Tabs = append(d.Plugins, node.Plugin(), openstack.Plugin()), append(d.Tabs, nodecli.Tab(), openstackcli.Tab())
	s := open(t, d, c.Kubeconfig, "-n cloud --tab nodes")
	s.see(`install --enable node`)
	s.press("5")
	s.see(`The OpenStack plugin is off`)
	must(t, s.quit())

	create := func(paths string) error {
		cmd := exec.CommandContext(t.Context(), c.Kubectl, "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir(), "-n", "cloud", "create", "--validate=false", "-f", paths)
		cmd.Dir = repoRoot
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}
	must(t, create("plugins/node/api/crds,plugins/openstack/api/crds"))
	must(t, c.AwaitCRDs(t.Context()))
	// Discovery follows a moment later.
	must(t, harness.Eventually(t.Context(), 100*time.Millisecond, func() error { return create("examples/openstack/networks.yaml") }))

	s = open(t, d, c.Kubeconfig, "-n cloud --tab nodes")
	s.see(`› b1-r1-n1 .*never`)
	s.press("5")
	s.see(`› \S*/networks`)
	s.press("y")
	s.see(`kind: OpenStackNetConfig`)
}
