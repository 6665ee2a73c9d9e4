package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/install"
	storageapi "github.com/kubectl-grove/grove/plugins/storage/api"
)

const storageProviderFile = "\uFEFFimage: registry.example/provider:1\r\n" +
	"ports: [{containerPort: 9808}]\r\n" +
	"resources: {limits: {cpu: 0.5, memory: 1024Mi}}\r\n" +
	"livenessProbe: {httpGet: {port: 9808}}\r\n" +
	"env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]\r\n" +
	"volumeMounts: [{name: login, mountPath: /login}]\r\n" +
	"volumes: [{name: login, secret: {secretName: array}}]\r\n"

func storageIsOptIn(w *world) {
	const role = "ClusterRole/grove-agent-storage"
	providerIs := func(containers int) error {
		pod := w.agentDeployment().Spec.Template.Spec
		return errors.Join(want("containers", len(pod.Containers), containers), want("volumes", len(pod.Volumes), 3*(containers-1)))
	}
	// The settings of a release that had neither opt-in plugins nor options.
	w.grove("install", "--image", agentImage, "--disable=cliques,storage")
	w.patchRecordedSettings(`{"opted-in":null,"options":null,"version":"v0.0.0-alpha"}`)
	w.grove("install")
	w.must(want("its role is installed", w.isInstalled(role), false))

	file := filepath.Join(w.TempDir(), "provider.yaml")
	w.must(os.WriteFile(file, []byte(storageProviderFile), 0o600))
	w.grove("install", "--enable=storage", "--set=storage.driver="+storageDriver, "--set-file=storage.provider="+file)
	w.awaitAccess(agentUserName, true, "create", "resourcetopologies")
	before := w.installedVersions()
	w.must(everyLineEndsIn(w.grove("install").stdout, " unchanged"))
	settings, err := install.ReadSettings(w.Context(), w.Client)
	w.must(errors.Join(err, providerIs(2), same("what is installed", w.installedVersions(), before), want("the driver", settings.Options["storage.driver"], storageDriver)))
	w.must(contains(w.run("check").stdout, "ok    CRDs, settings and roles are in place"))
	w.enforceRestrictedLevel()
	template := w.agentDeployment().Spec.Template
	template.Spec.ServiceAccountName, template.Spec.DeprecatedServiceAccount = "", ""
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: template.Spec}
	pod.Spec.AutomountServiceAccountToken = new(true)
	w.create(pod)
	for i, c := range pod.Spec.Containers {
		w.must(want(c.Name+" has the token", strings.Contains(fmt.Sprint(c.VolumeMounts), "kube-api-access"), i == 0))
	}

	// The agent reads its options as it starts, so a change must replace its pod.
	w.grove("install", "--set=storage.driver=")
	settings, err = install.ReadSettings(w.Context(), w.Client)
	w.must(errors.Join(err, providerIs(2), want("options set", len(settings.Options), 1),
		want("the pod is as it was", w.agentDeployment().Spec.Template.Annotations["grove.io/options"] == template.Annotations["grove.io/options"], false)))

	w.grove("install", "--disable=storage")
	w.awaitAccess(agentUserName, false, "create", "resourcetopologies")
	w.must(errors.Join(providerIs(1), want("its role is installed", w.isInstalled(role), false),
		want("its CRD is installed", w.isInstalled("CustomResourceDefinition/resourcetopologies.xuanwu.huawei.io"), true)))
	w.grove("install", "--enable=storage,cliques")
	w.must(providerIs(2))
}

func storageSurvivesBadOption(s *storageWorld) {
	s.configure(map[string]string{"storage.timeout": "soon", "storage.obsolete": "x"})
	s.startAgent()
	s.awaitLogEntry(s.running, "plugin storage is off: the recorded option storage.timeout")
	plugins := s.awaitLogEntry(s.running, "reconciling").Plugins
	s.must(errors.Join(want("gang runs", slices.Contains(plugins, "gang"), true), want("storage runs", slices.Contains(plugins, "storage"), false)))
	s.failed(s.run("install"), "storage.timeout", "--set")
	s.grove("install", "--set=storage.timeout=", "--set=storage.obsolete=")
}

func storageTakesOver(w *world) {
	crd := filepath.Join(repoRoot, "../shared/data/foreign-crds/xuanwu.huawei.io_resourcetopologies.yaml")
	if _, err := os.Stat(crd); err != nil {
		w.Skipf("the original CRD is not at %s", crd)
	}
	w.succeeded(w.kubectl("", "create", "-f", crd))
	w.must(w.AwaitCRDs(w.Context()))
	w.addNodes(1)
	w.Cleanup(w.removeStorage)
	w.addStorageVolume("data", "a.1")
	w.runStoragePod("w", "data")
	tags := `[{"apiVersion":"v1","kind":"PersistentVolume","name":"data","owner":{}},` +
		`{"apiVersion":"v1","kind":"Pod","namespace":"` + w.ns + `","name":"w","owner":{}},` +
		`{"apiVersion":"v1","kind":"Pod","namespace":"` + w.ns + `","name":"gone","owner":{}}]`
	w.succeeded(w.kubectl(`{"apiVersion":"xuanwu.huawei.io/v1","kind":"ResourceTopology","metadata":{"name":"rt-data","finalizers":["`+storageapi.Finalizer+`"]},
"spec":{"provisioner":"`+storageProvisioner+`","volumeHandle":"a.1","tags":`+tags+`}}`, "create", "-f", "-"))
	w.succeeded(w.kubectl("", "patch", "rt", "rt-data", "--subresource=status", "--type=merge", "-p", `{"status":{"status":"Normal","tags":`+tags+`}}`))
	w.must(same("the view", w.storageView(), []string{"<none> w data data a.1 Labelled"}))

	w.must(contains(w.grove("install", "--image", agentImage, "--disable=cliques", "--enable=storage").stderr, "plugin storage is off"))
	w.grove("install", "--take-over")
	s := &storageWorld{world: w, array: newStorageArray(w)}
	s.configure(nil)
	s.converges("the object is adopted", func() error {
		return hasCondition(get[storageapi.ResourceTopology](w, "rt-data").Status.Conditions, storageapi.ConditionSynced, metav1.ConditionTrue, storageapi.ReasonSynced)
	})
	w.must(same("label calls", s.local(slices.Compact(s.array.calls("a.1"))), []string{"delete a.1 Pod gone"}))
}

func storageUninstalls(s *storageWorld) {
	s.addStorageVolume("data", "a.1")
	s.grove("reconcile")
	s.labelsAre("a.1 PersistentVolume data")
	s.grove("uninstall", "--crds", "--yes", "--timeout="+patience.String())
	s.must(same("what is installed", s.installedVersions(), nil))
}
