package gang

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// news returns the event that a new status deserves. The reason is "" for the
// steps that every gang goes through, so a gang that simply starts has no events.
func news(d admission.Decision) (eventType, reason, message string) {
	if c := meta.FindStatusCondition(d.Status.Conditions, api.ConditionScheduled); admission.SchedulerWasChanged(c) &&
		!admission.SchedulerWasChanged(meta.FindStatusCondition(d.Gang.Status.Conditions, api.ConditionScheduled)) {
		return corev1.EventTypeWarning, c.Reason, c.Message
	}
	before, after := d.Gang.Status.Waiting(), d.Status.Waiting()
	if after == nil || (before != nil && before.Reason == after.Reason && d.Status.Rollbacks == d.Gang.Status.Rollbacks) {
		return "", "", ""
	}
	switch api.Reason(after.Reason) {
	case api.ReasonNeverFits, api.ReasonOverQuota, api.ReasonMisconfigured, api.ReasonRolledBack, api.ReasonRefused, api.ReasonRequeued,
		api.ReasonTimeLimitExceeded, api.ReasonExceedsMaxQuota, api.ReasonNoMatchingFlavor:
		return corev1.EventTypeWarning, after.Reason, after.Message
	case api.ReasonWaitingForCapacity, api.ReasonWaitingForQuota, api.ReasonWaitingForClaims, api.ReasonOtherGates, api.ReasonNotJudged,
		api.ReasonWaitingForQueueQuota, api.ReasonQueueInactive, api.ReasonWaitingInLine, api.ReasonWaitingForArray:
		return corev1.EventTypeNormal, after.Reason, after.Message
	default:
		return "", "", ""
	}
}
