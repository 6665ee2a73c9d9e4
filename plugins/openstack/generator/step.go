package generator

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

// step is what a generator does next.
type step int

const (
	// stepFinish removes the Job and Heat, since the version is there.
	stepFinish step = iota
	// stepDiscard removes a Job that was made for other inputs, or has failed and is asked for again.
	stepDiscard
	// stepStart makes Heat, and then the Job.
	stepStart
	stepWatch
	// stepFail removes Heat, and keeps the Job.
	stepFail
)

// next decides from the Job, which may not exist, and from whether the present inputs have their version.
func next(job *batchv1.Job, attempt, requestedAt string, versioned bool) step {
	current := director.Exists(job) && !kube.Deleting(job) && job.Annotations[annotationAttempt] == attempt
	switch {
	case current && active(job):
		// Even with its own version made, it may have others' to record.
		return stepWatch
	case current && job.Annotations[annotationRequested] == requestedAt && (!versioned || condition(job, batchv1.JobFailed) != nil):
		return stepFail
	case versioned:
		return stepFinish
	case director.Exists(job):
		return stepDiscard
	}
	return stepStart
}

func active(job *batchv1.Job) bool {
	return director.Exists(job) && condition(job, batchv1.JobComplete) == nil && condition(job, batchv1.JobFailed) == nil
}

// condition returns nil unless the condition is true.
func condition(job *batchv1.Job, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Type == kind && c.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}
