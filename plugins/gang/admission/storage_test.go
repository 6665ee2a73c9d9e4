package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func boundClaim(name, pv string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, Annotations: map[string]string{volume.AnnBindCompleted: "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: pv},
	}
}

func (j *job) mounting(claim string) *job {
	return j.each(func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	})
}

func (j *job) withScratch(class string) *job {
	template := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &class}}
	return j.each(func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}}}
	})
}

// addPool adds a class without a provisioner, and volumes of it that every node reaches.
func addPool(m *Model, names ...string) {
	m.Set(&storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "pool"},
		Provisioner: volume.NotSupportedProvisioner, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	for _, name := range names {
		m.Set(&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PersistentVolumeSpec{StorageClassName: "pool"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
		})
	}
}

func TestTwoGangsAreNotGivenTheSameVolume(t *testing.T) {
	w := newWorld(8, 8)
	w.gang("a", 1, 1, 8).withScratch("pool")
	w.gang("b", 1, 1, 8).withScratch("pool")
	m := w.load()
	addPool(m, "first")
	decisions := m.Plan(w.Now)
	expect(t, outcomes{"a": "Released +0@n0", "b": "WaitingForCapacity"}, summarise(decisions))

	m.Assume(decisions[0], w.Now)
	expect(t, outcomes{}, summarise(m.Plan(w.Now)))
	addPool(m, "second")
	expect(t, outcomes{"b": "Released +0@n1"}, summarise(m.Plan(w.Now)))
}

func TestAMistypedStorageClassBlocksNobody(t *testing.T) {
	w := newWorld(8)
	w.limitTo(8)
	w.gang("typo", 1, 1, 8).withScratch("pool").described().without()
	plain := w.gang("plain", 1, 1, 8)
	m := w.load()
	expect(t, outcomes{"typo": "Misconfigured", "plain": "Released +0@n0"}, summarise(m.Plan(w.Now)))

	m.Delete(plain.PodGang)
	m.Delete(plain.pods[0])
	m.Plan(w.Now)
	addPool(m, "v")
	expect(t, outcomes{"typo": "PodsMissing =1"}, summarise(m.Plan(w.Now)))
}

func TestAClaimsEventConcernsOnlyThePodsThatMountIt(t *testing.T) {
	w := newWorld(8)
	w.limitTo(8)
	a := w.gang("a", 1, 1, 1).mounting("x")
	w.gang("b", 1, 1, 1).mounting("y")
	w.gang("c", 1, 1, 1).mounting("y").described().without()
	m := w.load()
	m.Plan(w.Now)
	m.Set(boundClaim("x", "v"))
	expect(t, true, m.storage.outdated.Equal(sets.New(reader{pod: m.pods[client.ObjectKeyFromObject(a.pods[0])]})))

	for _, obj := range w.objects() {
		m.Delete(obj)
	}
	expect(t, 0, len(m.storage.readers)+len(m.storage.inputs)+len(m.storage.outdated))
}

func TestAwaitsVolumes(t *testing.T) {
	tests := map[string]struct {
		build func(*job)
		want  bool
	}{
		"no volumes":              {func(j *job) { j.described() }, false},
		"a gated pod":             {func(j *job) { j.mounting("x") }, true},
		"a pod yet to be created": {func(j *job) { j.mounting("x").described().without() }, true},
		"a pod that has its node": {func(j *job) { j.mounting("x").described().bound(0, "n0", 0) }, false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.build(w.gang("a", 1, 1, 1))
			expect(t, tc.want, w.load().AwaitsVolumes())
		})
	}
}

// While a claim is provisioned for one pod's node, the scheduler refuses the nodes of the others that mount it.
func TestAPodThatAwaitsASharedVolumeIsNotRolledBack(t *testing.T) {
	late := func(class string, annotations map[string]string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data", Annotations: annotations},
			Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}},
		}
	}
	const unavailable = "0/2 nodes are available: 1 node(s) didn't find available persistent volumes to bind"
	selected := late("files", map[string]string{volume.AnnSelectedNode: "n0"})
	tests := map[string]struct {
		claim   *corev1.PersistentVolumeClaim
		refusal string
		waited  time.Duration
		want    string
	}{
		"it is being provisioned":          {selected, unavailable, ProvisionTimeout - time.Second, "WaitingForClaims"},
		"for too long":                     {selected, unavailable, ProvisionTimeout, "RolledBack -0 -1"},
		"it has just been bound":           {boundClaim("data", "v"), unavailable, BindTimeout, "Released"},
		"the node is refused for more":     {selected, "no room", RefusedTimeout, "RolledBack -0 -1"},
		"another pod took a static volume": {late("pool", nil), unavailable, RefusedTimeout, "RolledBack -0 -1"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8, 8)
			a := w.gang("a", 2, 2, 8).mounting("data").released(0, "n0", tc.waited).released(1, "n1", tc.waited).refused(1)
			a.pods[1].Status.Conditions[0].Message = tc.refusal
			m := w.load()
			addPool(m)
			m.Set(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "files"}, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)})
			m.Set(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "v"}})
			m.Set(tc.claim)
			expect(t, outcomes{"a": tc.want}, summarise(m.Plan(w.Now)))
		})
	}
}
