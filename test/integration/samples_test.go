package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// sampleBindings are the topologies that the samples name and do not contain.
const sampleBindings = `
apiVersion: grove.io/v1alpha1
kind: ClusterTopologyBinding
metadata: {name: grove-topology}
spec:
  levels:
    - {domain: zone, key: kubernetes.io/zone}
    - {domain: block, key: kubernetes.io/block}
    - {domain: rack, key: kubernetes.io/rack}
    - {domain: host, key: kubernetes.io/hostname}
---
apiVersion: grove.io/v1alpha1
kind: ClusterTopologyBinding
metadata: {name: h100-topology}
spec:
  levels:
    - {domain: block, key: kubernetes.io/rack}
    - {domain: host, key: kubernetes.io/hostname}
`

// upstreamData returns a folder of NVIDIA Grove's files, which are kept outside the repository.
func upstreamData(t *testing.T, folder string) string {
	t.Helper()
	path := filepath.Join(repoRoot, "..", "shared", "data", "grove", folder)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("upstream's %s are not at %s", folder, path)
	}
	return path
}

func TestSamplesGetTheChildrenThatUpstreamMade(t *testing.T) {
	t.Parallel()
	const suffix = ".children.json"
	root := upstreamData(t, "samples")
	var samples []string
	if err := fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if name, ok := strings.CutSuffix(path, suffix); ok {
			samples = append(samples, name)
		}
		return err
	}); err != nil || len(samples) == 0 {
		t.Fatalf("found %d records: %v", len(samples), err)
	}
	shared := newWorld(t, suite.cluster)
	shared.succeeded(shared.kubectl(sampleBindings, "create", "-f", "-"))
	t.Cleanup(func() {
		for _, name := range []string{"grove-topology", "h100-topology"} {
			shared.must(shared.Client.Delete(context.Background(), &topologyapi.ClusterTopologyBinding{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
	})
	// The records were made on the stock scheduler, each in a namespace of its own.
	dropped := regexp.MustCompile(`(?m)^ *(schedulerName: .*|namespace: default)\n`)
	for _, sample := range samples {
		t.Run(sample, func(t *testing.T) {
			w := withAgent(t)
			manifest, err := os.ReadFile(filepath.Join(root, sample+".yaml"))
			w.must(err)
			record, err := os.ReadFile(filepath.Join(root, sample+suffix))
			w.must(err)
			var recorded map[string]map[string]any
			w.must(json.Unmarshal([]byte(strings.ReplaceAll(string(record), ".NAMESPACE.", "."+w.ns+".")), &recorded))

			// With a gate of the test's own, the pods keep off the nodes of other tests.
			gated := regexp.MustCompile(`(?m)^( *)podSpec: *\n( *)`).ReplaceAllString(dropped.ReplaceAllString(string(manifest), ""),
				"${1}podSpec:\n${2}schedulingGates: [{name: example.com/test}]\n${2}")
			w.must(want("templates with that gate", strings.Count(gated, "example.com/test"), strings.Count(gated, "podSpec:")))
			w.succeeded(w.runAs(w.Kubeconfig, gated, "job", "create", "-f", "-"))
			w.eventually("the children are those recorded", func() error { return w.matchesRecord(recorded) })
		})
	}
}

func (w *world) matchesRecord(recorded map[string]map[string]any) error {
	w.Helper()
	var errs []error
	for kind, apiVersion := range map[string]string{
		"Pod": "v1", "Service": "v1", "HorizontalPodAutoscaler": "autoscaling/v2",
		"PodClique": "grove.io/v1alpha1", "PodCliqueScalingGroup": "grove.io/v1alpha1", "PodGang": "scheduler.grove.io/v1alpha1",
	} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
		w.list(list)
		made := map[string]any{}
		for _, obj := range kube.Pointers(list.Items) {
			name, fields := w.asRecorded(obj)
			made[name] = fields
		}
		if err := same(kind+" names", slices.Sorted(maps.Keys(made)), slices.Sorted(maps.Keys(recorded[kind]))); err != nil {
			return err
		}
		for name, fields := range recorded[kind] {
			errs = append(errs, coversRecord(kind+"/"+name, made[name], fields))
		}
	}
	return errors.Join(errs...)
}

// asRecorded gives an object the key and the shape that it has in a record.
func (w *world) asRecorded(obj *unstructured.Unstructured) (name string, fields any) {
	w.Helper()
	name = obj.GetName()
	spec, _ := obj.Object["spec"].(map[string]any)
	shaped := map[string]any{"labels": obj.GetLabels(), "annotations": obj.GetAnnotations(), "owner": controllerOf(obj), "spec": spec}
	switch obj.GetKind() {
	case "Pod":
		var pod corev1.Pod
		w.must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &pod))
		env := map[string]map[string]string{}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			env[container.Name] = map[string]string{}
			for _, line := range envLines(container) {
				key, value, _ := strings.Cut(line, "=")
				env[container.Name][key] = value
			}
		}
		name, shaped["env"], shaped["subdomain"] = pod.Spec.Hostname, env, pod.Spec.Subdomain
		shaped["waits"] = slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == podspec.Waiter })
	case "PodClique":
		parents, _, _ := unstructured.NestedStringSlice(spec, "startsAfter")
		slices.Sort(parents)
		spec["startsAfter"] = append([]string{}, parents...)
	case "PodGang":
		groups, _ := spec["podgroups"].([]any)
		byName := map[string]any{}
		for _, group := range groups {
			fields, _ := group.(map[string]any)
			byName[fmt.Sprint(fields["name"])] = group
		}
		spec["podgroups"] = byName
	}
	encoded, err := json.Marshal(shaped)
	w.must(errors.Join(err, json.Unmarshal(encoded, &fields)))
	return name, fields
}

// coversRecord allows further keys in any mapping, except further pod groups. All else must be equal.
func coversRecord(path string, made, recorded any) error {
	fields, isMapping := recorded.(map[string]any)
	if !isMapping {
		return same(path, made, recorded)
	}
	ours, _ := made.(map[string]any)
	var errs []error
	if strings.HasSuffix(path, "/podgroups") {
		errs = append(errs, want(path, len(ours), len(fields)))
	}
	for key, value := range fields {
		errs = append(errs, coversRecord(path+"/"+key, ours[key], value))
	}
	return errors.Join(errs...)
}
