//go:build unix

package faults

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

func quotaOf(slots int64) *corev1.ResourceQuota {
	hard := corev1.ResourceList{gpuQuota: *resource.NewQuantity(slots*gpusPerSlot, resource.DecimalSI)}
	return &corev1.ResourceQuota{ObjectMeta: metaOf(quotaName), Spec: corev1.ResourceQuotaSpec{Hard: hard}}
}

func waitingGang(name string, reason gangapi.Reason, pods ...string) *gangapi.PodGang {
	gang := gangOf(pods...)
	gang.ObjectMeta = metaOf(name)
	gang.Status.Conditions = []metav1.Condition{{Type: gangapi.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(reason)}}
	return gang
}

func TestQueueInvariantsOverDoctoredHistories(t *testing.T) {
	const (
		late                  = bound + time.Second
		forQuota, forCapacity = gangapi.ReasonWaitingForQuota, gangapi.ReasonWaitingForCapacity
	)
	// running has two pods on nodes, of which it then loses one while the gang "new" waits.
	running := func(f *forgery, quota int64) {
		gang := gangOf("a", "b")
		gang.Status.WholeSince = &metav1.Time{}
		f.put(quotaOf(quota), gang, podOf("a", "n", "n"), podOf("b", "n", "n"), waitingGang("new", forQuota, "c"))
		f.remove(podOf("b", "", ""))
	}
	newcomer := podOf("c", "", "", func(pod *corev1.Pod) { pod.Labels[podspec.LabelGang] = "new" })
	toldAs := func(f *forgery, reason gangapi.Reason) {
		gang, job := waitingGang("g", forCapacity, "a"), jobOf(trainingapi.Waiting, 0, "")
		gang.OwnerReferences, job.Status.Conditions[0].Reason = ownedByJob(), string(reason)
		job.Spec.TFReplicaSpecs = map[trainingapi.ReplicaType]trainingapi.ReplicaSpec{trainingapi.Worker: {Template: template("main", gpusPerSlot)}}
		f.put(quotaOf(4), job, gang)
	}
	tests := map[string]struct {
		forge func(*forgery)
		wait  time.Duration
		want  string
	}{
		"gated pods without a quota":     {func(f *forgery) { f.put(gangOf("a"), podOf("a", "", "")) }, late, ""},
		"gated pods within the bound":    {func(f *forgery) { f.put(quotaOf(4), gangOf("a"), podOf("a", "", "")) }, bound, ""},
		"gated pods past the bound":      {func(f *forgery) { f.put(quotaOf(4), gangOf("a"), podOf("a", "", "")) }, late, "holds 4 GPUs of the quota"},
		"gated pods amid faults":         {func(f *forgery) { f.put(quotaOf(4), gangOf("a"), podOf("a", "", "")); f.setCalm(time.Time{}) }, late, ""},
		"a part of a minimum":            {func(f *forgery) { f.put(gangOf("a", "b"), podOf("a", "", "")) }, late, "only a part of its minimum"},
		"a gang that says PodsMissing":   {func(f *forgery) { f.put(waitingGang("g", gangapi.ReasonPodsMissing, "a")) }, late, "and not why"},
		"a wait for quota that is short": {func(f *forgery) { f.put(quotaOf(1), podOf("x", "n", "n"), waitingGang("g", forQuota, "a")) }, late, ""},
		"a wait for quota that is free":  {func(f *forgery) { f.put(quotaOf(2), podOf("x", "n", "n"), waitingGang("g", forQuota, "a")) }, late, "though the quota has"},
		"a gang above the quota":         {func(f *forgery) { f.put(quotaOf(1), waitingGang("g", gangapi.ReasonOverQuota, "a", "b")) }, late, ""},
		"a gang said to be above it":     {func(f *forgery) { f.put(quotaOf(2), waitingGang("g", gangapi.ReasonOverQuota, "a", "b")) }, late, "though the quota has"},
		"a job with its gang's reason":   {func(f *forgery) { toldAs(f, forCapacity) }, late, ""},
		"a job with another reason":      {func(f *forgery) { toldAs(f, forQuota) }, late, "and its job says"},

		"a wait for the quota of a replacement": {func(f *forgery) { running(f, 2) }, late, ""},
		"a new job takes that quota":            {func(f *forgery) { running(f, 2); f.put(newcomer) }, 0, "need to replace 4 GPUs"},
		"a new job takes other quota":           {func(f *forgery) { running(f, 3); f.put(newcomer) }, 0, ""},
		"a new job meets a lowered quota":       {func(f *forgery) { running(f, 3); f.put(quotaOf(2), newcomer) }, 0, ""},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := &forgery{newHistory(invariants()...), time.Unix(1e9, 0)}
			f.setCalm(f.at)
			tc.forge(f)
			f.wait(tc.wait)
			expectError(t, f.err(), tc.want)
		})
	}
}
