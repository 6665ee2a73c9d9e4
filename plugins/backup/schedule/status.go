package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// State sums up a schedule in one word.
type State string

// The states.
const (
	// New: it has not run yet.
	New       State = "New"
	Running   State = "Running"
	Succeeded State = "Succeeded"
	// Failed: the last run that was due made no complete backup.
	Failed    State = "Failed"
	Suspended State = "Suspended"
)

// Status is how a schedule is doing.
type Status struct {
	*batchv1.CronJob
	State                State
	Cron, Destination    string
	LastRun, LastSuccess time.Time
}

// StatusOf reads a CronJob.
func StatusOf(cronJob *batchv1.CronJob) Status {
	s := Status{CronJob: cronJob, Cron: cronJob.Spec.Schedule, Destination: cronJob.Annotations[annotationDestination]}
	if zone := cronJob.Spec.TimeZone; zone != nil {
		s.Cron += " " + *zone
	}
	if at := cronJob.Status.LastScheduleTime; at != nil {
		s.LastRun = at.Time
	}
	if at := cronJob.Status.LastSuccessfulTime; at != nil {
		s.LastSuccess = at.Time
	}
	switch {
	case ptr.Deref(cronJob.Spec.Suspend, false):
		s.State = Suspended
	case len(cronJob.Status.Active) > 0:
		s.State = Running
	case s.LastRun.After(s.LastSuccess):
		s.State = Failed
	case s.LastSuccess.IsZero():
		s.State = New
	default:
		s.State = Succeeded
	}
	return s
}

// List returns the schedules of a namespace, or of all, by namespace and name.
func List(ctx context.Context, reader client.Reader, namespace string) ([]Status, error) {
	var list batchv1.CronJobList
	if err := reader.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{Label}); err != nil {
		return nil, fmt.Errorf("list schedules: %w", err)
	}
	var schedules []Status
	for _, cronJob := range kube.Pointers(list.Items) {
		cronJob.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("CronJob"))
		schedules = append(schedules, StatusOf(cronJob))
	}
	slices.SortFunc(schedules, func(a, b Status) int { return strings.Compare(a.Namespace+" "+a.Name, b.Namespace+" "+b.Name) })
	return schedules, nil
}
