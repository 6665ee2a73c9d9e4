package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Failed: the last run made no complete backup.
	Failed    State = "Failed"
	Suspended State = "Suspended"
)

// Status is how a schedule is doing.
type Status struct {
	*batchv1.CronJob
	State                State
	Cron, Destination    string
	LastRun, LastSuccess time.Time
	Encrypted            bool
}

// StatusOf reads a CronJob. Its status leaves out the runs out of turn, which are among the Jobs.
func StatusOf(cronJob *batchv1.CronJob, jobs []batchv1.Job) Status {
	s := Status{CronJob: cronJob, Cron: cronJob.Spec.Schedule, Destination: cronJob.Annotations[annotationDestination]}
	for _, container := range cronJob.Spec.JobTemplate.Spec.Template.Spec.Containers {
		s.Encrypted = s.Encrypted || slices.ContainsFunc(container.Args, func(arg string) bool {
			return strings.HasPrefix(arg, "--recipient") || strings.HasPrefix(arg, "--passphrase-file")
		})
	}
	if zone := cronJob.Spec.TimeZone; zone != nil {
		s.Cron += " " + *zone
	}
	if at := cronJob.Status.LastScheduleTime; at != nil {
		s.LastRun = at.Time
	}
	if at := cronJob.Status.LastSuccessfulTime; at != nil {
		s.LastSuccess = at.Time
	}
	running := len(cronJob.Status.Active) > 0
	for _, job := range kube.Pointers(jobs) {
		if !metav1.IsControlledBy(job, cronJob) {
			continue
		}
		if job.CreationTimestamp.After(s.LastRun) {
			s.LastRun = job.CreationTimestamp.Time
		}
		// The CronJob's controller takes a moment to record a success.
		if at := job.Status.CompletionTime; at != nil && at.After(s.LastSuccess) {
			s.LastSuccess = at.Time
		}
		running = running || (job.Status.CompletionTime == nil && !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
		}))
	}
	switch {
	case ptr.Deref(cronJob.Spec.Suspend, false):
		s.State = Suspended
	case running:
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
	var jobs batchv1.JobList
	if len(list.Items) > 0 {
		if err := reader.List(ctx, &jobs, client.InNamespace(namespace), client.HasLabels{Label}); err != nil && !kube.Denied(err) {
			return nil, fmt.Errorf("list the runs of schedules: %w", err)
		}
	}
	var schedules []Status
	for _, cronJob := range kube.Pointers(list.Items) {
		cronJob.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("CronJob"))
		schedules = append(schedules, StatusOf(cronJob, jobs.Items))
	}
	slices.SortFunc(schedules, func(a, b Status) int { return strings.Compare(a.Namespace+" "+a.Name, b.Namespace+" "+b.Name) })
	return schedules, nil
}
