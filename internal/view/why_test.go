package view

import (
	"strings"
	"testing"
	"time"
)

func why(t *testing.T, job *Job, now time.Time) string {
	t.Helper()
	var out strings.Builder
	if err := WriteWhy(&out, job, now); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWhyPutsTheGravestFirst(t *testing.T) {
	now := time.Unix(1e9, 0)
	job := &Job{Namespace: "team", Name: "llm", State: Waiting, Pods: Count{1, 3}, Roles: []Role{{Name: "leader", Pods: Count{1, 1}}, {Name: "worker", Pods: Count{0, 2}}}}
	job.Add(Finding{
		Cause: WaitingForCapacity, Subject: "gang llm-0", Detail: "needs 8 GPUs", Since: now.Add(-5 * time.Minute),
		Notes: []string{"ahead: other-0"}, Remedy: "add a node",
	})
	job.Add(Finding{Cause: NeverFits, Subject: "gang llm-1", Detail: "too\nlarge\x1b[0m"})
	expect(t, `team/llm is Waiting: 1 of 3 pods ready (leader 1/1, worker 0/2)

Can never fit: gang llm-1
  too large\x1b[0m

Waiting for capacity: gang llm-0, for 5m
  needs 8 GPUs
  ahead: other-0
  Next: add a node
`, why(t, job, now))
}

func TestWhySaysThatNothingWaits(t *testing.T) {
	expect(t, "team/llm is Idle\nNothing is waiting.\n", why(t, &Job{Namespace: "team", Name: "llm", State: Idle}, time.Time{}))
}
