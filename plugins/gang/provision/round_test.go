package provision

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func start() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

// boundAfter has a placeholder for each number of minutes into the round.
func boundAfter(minutes ...int) (pods []*corev1.Pod) {
	for _, m := range minutes {
		at := metav1.NewTime(start().Add(time.Duration(m) * time.Minute))
		pods = append(pods, &corev1.Pod{
			Spec: corev1.PodSpec{NodeName: "n"}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, LastTransitionTime: at}}},
		})
	}
	return pods
}

func TestARoundEnds(t *testing.T) {
	tests := map[string]struct {
		placeholders []*corev1.Pod
		before       int
		minutes      time.Duration
		wasted       int
		pause        time.Duration
	}{
		"at no cost if no node came":           {[]*corev1.Pod{{}, {}}, 3, 30, 3, time.Minute},
		"counted from its first node":          {boundAfter(20), 0, 50, 1, 10 * time.Minute},
		"however late that was":                {boundAfter(45), 0, 60, 1, 10 * time.Minute},
		"or how early":                         {boundAfter(-45), 0, 30, 1, 10 * time.Minute},
		"soon if all nodes came to no avail":   {boundAfter(7, 2), 2, 12, 3, 40 * time.Minute},
		"as wasted if that cannot be made out": {[]*corev1.Pod{{Spec: corev1.PodSpec{SchedulerName: noScheduler}}}, 0, 30, 1, 10 * time.Minute},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			rec, end := record{Wasted: tc.before}.begin(2, start()), start().Add(tc.minutes*time.Minute)
			expect(t, rec, rec.advance(tc.placeholders, 2, end.Add(-time.Second)))
			next := rec.advance(tc.placeholders, 2, end)
			expect(t, record{Wasted: tc.wasted, RetryAt: end.Add(tc.pause)}.in(reasonFailed, next.Message), next)
			expect(t, []bool{false, true}, []bool{next.due(next.RetryAt.Add(-time.Second)), next.due(next.RetryAt)})
		})
	}
}

func TestRoundsStopBuyingNodesInVain(t *testing.T) {
	rec, now := record{}, start()
	for range maxWasted {
		expect(t, true, rec.due(now))
		rec = rec.begin(2, now).advance(boundAfter(0), 2, now.Add(longestRound))
		now = rec.RetryAt
	}
	expect(t, reasonGivenUp, rec.Reported)
	expect(t, false, rec.due(now.AddDate(1, 0, 0)))
}

func TestCompare(t *testing.T) {
	pod := func(name, shape string, spec corev1.PodSpec) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelShape: shape}}, Spec: spec}
	}
	surplus, missing := compare([]*corev1.Pod{
		pod("pending", "a", corev1.PodSpec{}), pod("bound", "a", corev1.PodSpec{NodeName: "n"}), pod("outdated", "old", corev1.PodSpec{}),
		pod("half-made", "b", corev1.PodSpec{SchedulerName: noScheduler}), pod("coming", "c", corev1.PodSpec{}),
	}, []*blueprint{{shape: "a", count: 1}, {shape: "b", count: 1}, {shape: "c", count: 3}})
	var got []string
	for _, pod := range surplus {
		got = append(got, "-"+pod.Name)
	}
	for _, b := range missing {
		got = append(got, "+"+b.shape)
	}
	expect(t, []string{"-pending", "-outdated", "-half-made", "+b", "+c", "+c"}, got)
}
