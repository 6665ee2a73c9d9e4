package quota

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestJudge(t *testing.T) {
	const stored = "[{metadata: {name: q}, spec: {hard: {pods: 10, cpu: 2}}, status: {used: {pods: 4, cpu: 3}}}]"
	tests := map[string]struct {
		cost, older string
		want        *Shortage
	}{
		"exactly what is left":            {cost: "q: {pods: 6}"},
		"a quota that has gone":           {cost: "gone: {pods: 99}"},
		"more than is left":               {cost: "q: {pods: 10}", want: &Shortage{Message: "needs 10 pods of ResourceQuota q, which has 6 left"}},
		"an overdrawn quota":              {cost: "q: {cpu: 1}", want: &Shortage{Message: "needs 1 cpu of ResourceQuota q, which has 0 left"}},
		"more than there ever is":         {cost: "q: {cpu: 1, pods: 11}", want: &Shortage{Never: true, Message: "needs 11 pods of ResourceQuota q, which allows 10 in all"}},
		"room for an older gang as well":  {cost: "q: {pods: 3}", older: "[{gang: a, cost: {q: {pods: 3}}}]"},
		"an older gang that does not fit": {cost: "q: {pods: 6}", older: "[{gang: a, cost: {q: {pods: 7}}}]"},
		"older gangs that fit go first": {
			cost: "q: {pods: 3}", older: "[{gang: a, cost: {q: {pods: 2}}}, {gang: b, cost: {q: {pods: 5}}}, {gang: c, cost: {q: {pods: 2}}}]",
			want: &Shortage{Message: "needs 3 pods of ResourceQuota q, whose room goes first to the older gang a, c"},
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			quotas := parse[[]corev1.ResourceQuota](t, stored)
			if diff := cmp.Diff(tc.want, Judge(quotas, parse[Cost](t, tc.cost), parse[[]Ticket](t, tc.older))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(parse[[]corev1.ResourceQuota](t, stored), quotas); diff != "" {
				t.Errorf("the quotas, which may be the cache's, were changed:\n%s", diff)
			}
		})
	}
}

func TestATicketSurvivesItsAnnotation(t *testing.T) {
	want := Ticket{Gang: "a", Cost: parse[Cost](t, "q: {cpu: 1500m, memory: 1Gi}")}
	got, ok := ParseTicket("a", map[string]string{AnnotationTicket: want.Cost.String()})
	if diff := cmp.Diff(want, got); !ok || diff != "" {
		t.Errorf("usable: %t (-want +got):\n%s", ok, diff)
	}
	for _, mangled := range []string{"", "soon", `{"q":{"cpu":"lots"}}`} {
		if _, ok := ParseTicket("a", map[string]string{AnnotationTicket: mangled}); ok {
			t.Errorf("%q passes for a ticket", mangled)
		}
	}
}

func TestFreed(t *testing.T) {
	const half = "{hard: {pods: 4}, used: {pods: 2}}"
	tests := map[string]struct {
		before, after string
		want          bool
	}{
		"use falls":             {half, "{hard: {pods: 4}, used: {pods: 1}}", true},
		"use rises":             {half, "{hard: {pods: 4}, used: {pods: 3}}", false},
		"the limit rises":       {half, "{hard: {pods: 5}, used: {pods: 2}}", true},
		"the limit falls":       {half, "{hard: {pods: 3}, used: {pods: 2}}", false},
		"the limit is lifted":   {half, "{used: {pods: 2}}", true},
		"use is first measured": {"{}", half, true},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			if got := Freed(parse[*corev1.ResourceQuota](t, "status: "+tc.before), parse[*corev1.ResourceQuota](t, "status: "+tc.after)); got != tc.want {
				t.Errorf("got %t, want %t", got, tc.want)
			}
		})
	}
}
