package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/storage/api"
)

func parse[T any](t *testing.T, manifest string) *T {
	t.Helper()
	var obj T
	if err := yaml.UnmarshalStrict([]byte(manifest), &obj); err != nil {
		t.Fatal(err)
	}
	return &obj
}

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUses(t *testing.T) {
	const (
		claim   = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], "
		mounted = claim + "containers: [{name: c, volumeMounts: [{name: v}]}, {name: other}]"
		running = "{name: c, state: {running: {}}}"
	)
	for name, tc := range map[string]struct {
		spec, status string
		want         []string
	}{
		"running":                {mounted, running, []string{"data"}},
		"a block device":         {claim + "containers: [{name: c, volumeDevices: [{name: v}]}]", running, []string{"data"}},
		"finished":               {mounted, "{name: c, state: {terminated: {exitCode: 0}}}", []string{"data"}},
		"between two crashes":    {mounted, "{name: c, state: {waiting: {}}, lastState: {terminated: {exitCode: 1}}}", []string{"data"}},
		"not started":            {mounted, "{name: c, state: {waiting: {}}}", nil},
		"ended before its start": {mounted, "{name: c, state: {terminated: {reason: ContainerStatusUnknown}}}", nil},
		"another container runs": {mounted, "{name: other, state: {running: {}}}", nil},
		"not mounted":            {claim + "containers: [{name: c}]", running, nil},
		"an init container's":    {claim + "containers: [{name: c}], initContainers: [{name: i, volumeMounts: [{name: v}]}]", running, nil},
		"ephemeral":              {"volumes: [{name: v, ephemeral: {}}], containers: [{name: c, volumeMounts: [{name: v}]}]", running, nil},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, tc.want, Claims(parse[corev1.Pod](t, "{spec: {"+tc.spec+"}, status: {containerStatuses: ["+tc.status+"]}}")))
		})
	}
}

func TestBound(t *testing.T) {
	claim := parse[corev1.PersistentVolumeClaim](t, "{metadata: {namespace: a, name: c, uid: u}, spec: {volumeName: v}}")
	for ref, want := range map[string]bool{
		"{namespace: a, name: c, uid: u}": true, "{namespace: a, name: c}": true,
		"{namespace: b, name: c}": false, "{namespace: a, name: c, uid: old}": false, "null": false,
	} {
		if got := Bound(claim, parse[corev1.PersistentVolume](t, "{metadata: {name: v}, spec: {claimRef: "+ref+"}}")); got != want {
			t.Errorf("claimRef %s: got %t", ref, got)
		}
	}
}

func volume(name string, age int64, pods ...string) Volume {
	v := Volume{PersistentVolume: &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(100-age, 0)}}}
	v.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "d", VolumeHandle: "b.v"}
	for _, pod := range pods {
		v.Pods = append(v.Pods, api.PodTag("n", pod))
	}
	return v
}

func handle(volumes ...Volume) Handle {
	return Handle{Volumes: volumes, Driver: "d", Provisioner: "p", TakesLabels: true}
}

func names(tags []api.Tag) string {
	var all []string
	for _, tag := range tags {
		all = append(all, tag.Name)
	}
	return strings.Join(all, ",")
}

func TestANewTopology(t *testing.T) {
	expect(t, parse[api.ResourceTopology](t, `
metadata:
  name: rt-a
  labels: {volumehandlekey: e7cc674fc75d186f799243a6834985b5}
  finalizers: [resourcetopology.xuanwu.huawei.io/resourcetopology-protection]
spec:
  provisioner: p
  volumeHandle: b.v
  tags: [{apiVersion: v1, kind: PersistentVolume, name: a}, {apiVersion: v1, kind: Pod, namespace: "n", name: w}]
`), Topology(handle(volume("a", 0, "w"))).Wanted)
}

func TestTopology(t *testing.T) {
	now := new(metav1.Unix(1, 0))
	paused := map[string]string{kube.AnnotationPaused: "true"}
	existing := func(h *Handle, v Volume) *api.ResourceTopology {
		rt := Topology(handle(v)).Wanted
		h.Topologies = append(h.Topologies, rt)
		return rt
	}
	for name, tc := range map[string]struct {
		change func(h *Handle, a Volume)
		want   string
	}{
		"another driver's":          {func(h *Handle, _ Volume) { h.Driver = "e" }, ""},
		"a backend without labels":  {func(h *Handle, _ Volume) { h.TakesLabels = false }, ""},
		"a failed volume":           {func(_ *Handle, a Volume) { a.Status.Phase = corev1.VolumeFailed }, ""},
		"a volume on its way out":   {func(_ *Handle, a Volume) { a.DeletionTimestamp = now }, ""},
		"one that its claim holds":  {func(_ *Handle, a Volume) { a.DeletionTimestamp, a.Status.Phase = now, corev1.VolumeBound }, "create rt-a p a,w"},
		"a paused volume":           {func(_ *Handle, a Volume) { a.Annotations = paused }, ""},
		"a paused object":           {func(h *Handle, _ Volume) { existing(h, volume("gone", 0)).Annotations = paused }, ""},
		"the oldest of two volumes": {func(h *Handle, _ Volume) { h.Volumes = append(h.Volumes, volume("z", 1, "x", "w")) }, "create rt-z p z,w,x"},
		"another driver's namesake": {func(h *Handle, _ Volume) {
			h.Volumes = append(h.Volumes, volume("z", 1, "x"))
			h.Volumes[1].Spec.CSI.Driver = "e"
		}, "create rt-a p a,w"},
		"pods come and go":          {func(h *Handle, _ Volume) { existing(h, volume("a", 0, "x")) }, "keep rt-a p a,w"},
		"settings do not strip it":  {func(h *Handle, a Volume) { existing(h, a); h.Driver, h.TakesLabels = "e", false }, "keep rt-a p a,w"},
		"its volume is gone":        {func(h *Handle, _ Volume) { existing(h, volume("gone", 0)) }, "delete rt-gone"},
		"it is being deleted":       {func(h *Handle, a Volume) { existing(h, a).DeletionTimestamp = now }, ""},
		"a rival without labels":    {func(h *Handle, a Volume) { existing(h, a); existing(h, volume("x", 0)).Finalizers = nil }, "delete rt-x; keep rt-a p a,w"},
		"a rival with labels":       {func(h *Handle, a Volume) { existing(h, a); existing(h, volume("x", 0)) }, "delete rt-a; delete rt-x"},
		"a corrected provisioner":   {func(h *Handle, a Volume) { existing(h, a); h.Provisioner = "q" }, "keep rt-a q a,w"},
		"one that may hold a label": {func(h *Handle, a Volume) { existing(h, a).Status.UnconfirmedTags, h.Provisioner = a.Pods, "q" }, "keep rt-a p a,w"},
		"tags of other kinds stay": {func(h *Handle, a Volume) {
			existing(h, a).Spec.Tags = []api.Tag{{Reference: api.Reference{Kind: "Service", Name: "s"}}, api.VolumeTag("stray")}
		}, "keep rt-a p a,s,w"},
	} {
		t.Run(name, func(t *testing.T) {
			h := handle(volume("a", 0, "w"))
			tc.change(&h, h.Volumes[0])
			changes := Topology(h)
			var got []string
			for _, rt := range changes.Delete {
				got = append(got, "delete "+rt.Name)
			}
			if rt := changes.Wanted; rt != nil {
				verb := map[bool]string{true: "create", false: "keep"}[changes.Live == nil]
				got = append(got, fmt.Sprint(verb, " ", rt.Name, " ", rt.Spec.Provisioner, " ", names(rt.Spec.Tags)))
			}
			expect(t, tc.want, strings.Join(got, "; "))
		})
	}
}

func TestLongNamesFitAndStayApart(t *testing.T) {
	stem := strings.Repeat("a.", 125)
	a, b := api.NameFor(stem+"one"), api.NameFor(stem+"two")
	expect(t, nil, validation.IsDNS1123Subdomain(a))
	expect(t, false, a == b)
	expect(t, "rt-"+stem[2:]+"xx", api.NameFor(stem[2:]+"xx"))
}

func TestAFullObjectKeepsItsPodsAndCountsTheRest(t *testing.T) {
	var pods []string
	for i := range 8000 {
		pods = append(pods, fmt.Sprintf("a-job-with-a-long-name-0-worker-%05d", i))
	}
	full := Topology(handle(volume("a", 0, pods[1:]...))).Wanted
	encoded, err := json.Marshal(full.Spec.Tags)
	if err != nil || len(encoded) > maxTagBytes+100 || len(full.Spec.Tags) < 5000 {
		t.Fatalf("%d tags in %d bytes (%v)", len(full.Spec.Tags), len(encoded), err)
	}
	h := handle(volume("a", 0, pods...))
	h.Topologies = []*api.ResourceTopology{full}
	next := Topology(h).Wanted
	expect(t, true, slices.Equal(full.Spec.Tags, next.Spec.Tags))
	expect(t, fmt.Sprint(len(pods)+1-len(full.Spec.Tags)), next.Annotations[api.AnnotationLeftOut])

	h.Volumes, h.Topologies = []Volume{volume("a", 0, pods[:3]...)}, []*api.ResourceTopology{next}
	expect(t, nil, Topology(h).Wanted.Annotations)
}
