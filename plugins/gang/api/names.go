package api

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What a job kind says to the gang plugin, on a PodGang.
const (
	// LabelBaseGang names a gang whose minimum must have nodes before this one is released.
	LabelBaseGang = "grove.io/base-podgang"
	// LabelSchedulerName is the scheduler that the members name, if a label can hold that name.
	LabelSchedulerName = "grove.io/scheduler-name"
	// AnnotationAdmission set to AdmissionOff lifts the gates without looking
	// for capacity, so that a node autoscaler sees the pods. Users put it on the job.
	AnnotationAdmission = "grove.io/gang-admission"
	AdmissionOff        = "off"
	AdmissionOn         = "on"
	// AnnotationBlocked keeps the gang's pods gated. Its value is the reason, for people.
	AnnotationBlocked = "grove.io/blocked"
	// AnnotationSuspendFirst asks for a moment between status.requeuing and the loss of the gang's pods.
	// The gang's reconciler suspends the job in it, and then removes the annotation.
	AnnotationSuspendFirst = "grove.io/suspend-first"
	// AnnotationHeld, if it is "true", says that a job is suspended only until its turn. Its PodGangs get it first,
	// so that admission releases no pod that the suspension is about to delete. A gang that is held by itself has it too.
	AnnotationHeld = "grove.io/held"
)

// LabelPreemptible marks a PodDisruptionBudget that a job kind has made. It paces drains, and does not keep a higher priority from the pods.
const LabelPreemptible = "grove.io/preemptible"

// Preemptible reports whether a budget has LabelPreemptible.
func Preemptible(budget metav1.Object) bool { return budget.GetLabels()[LabelPreemptible] == "true" }

// Conditions of a PodGang.
const (
	// ConditionInitialized turns True once every referenced pod has existed, and stays so.
	ConditionInitialized = "Initialized"
	// ConditionScheduled is True while the minimum has nodes.
	ConditionScheduled = "Scheduled"
	// ConditionReady is True while the minimum is ready.
	ConditionReady = "Ready"
	// ConditionAllPlaced is present, and False, while the minimum has nodes and further pods wait.
	ConditionAllPlaced = "AllPlaced"
)

// Reason is why a gang's pods have nodes, or have none, as conditions Scheduled and AllPlaced give it.
type Reason string

// The reasons.
const (
	ReasonPlaced Reason = "Placed"
	// ReasonReleased: the gates are off and kube-scheduler has yet to bind.
	ReasonReleased Reason = "Released"
	// ReasonNotJudged: released without a search, since admission is off.
	ReasonNotJudged Reason = "NotJudged"
	// ReasonOtherScheduler: released to the scheduler that the pods name.
	ReasonOtherScheduler Reason = "OtherScheduler"
	// ReasonPodsMissing: the minimum does not exist yet.
	ReasonPodsMissing Reason = "PodsMissing"
	// ReasonWaitingForLaterPods: capacity is kept for members that are created only after others have started.
	ReasonWaitingForLaterPods Reason = "WaitingForLaterPods"
	// ReasonOtherGates: the pods carry somebody else's scheduling gate as well.
	ReasonOtherGates Reason = "OtherGates"
	// ReasonWaitingForBase: the gang named by LabelBaseGang has no nodes yet.
	ReasonWaitingForBase Reason = "WaitingForBaseGang"
	// ReasonWaitingForTurn: it fits, and another gang goes first for a moment.
	ReasonWaitingForTurn Reason = "WaitingForTurn"
	// ReasonWaitingForCapacity: it would fit if other pods left, or nodes came back.
	ReasonWaitingForCapacity Reason = "WaitingForCapacity"
	// ReasonPreempting: it fits once the pods that were evicted for it have terminated.
	ReasonPreempting Reason = "Preempting"
	// ReasonWaitingForClaims: Kubernetes has yet to prepare a volume or device claim.
	ReasonWaitingForClaims Reason = "WaitingForClaims"
	// ReasonWaitingForQuota: a ResourceQuota has too little left.
	ReasonWaitingForQuota Reason = "WaitingForQuota"
	// ReasonOverQuota: it needs more than a ResourceQuota allows in all.
	ReasonOverQuota Reason = "OverQuota"
	// ReasonWaitingForQueueQuota: its ClusterQueue has too little left, and can borrow too little.
	ReasonWaitingForQueueQuota Reason = "WaitingForQueueQuota"
	// ReasonExceedsMaxQuota: it needs more than its ClusterQueue could ever give.
	ReasonExceedsMaxQuota Reason = "ExceedsMaxQuota"
	// ReasonNoMatchingFlavor: its ClusterQueue has no flavor for a resource that its pods can use.
	ReasonNoMatchingFlavor Reason = "NoMatchingFlavor"
	// ReasonQueueInactive: its queue is missing, held or broken, or does not serve its namespace.
	ReasonQueueInactive Reason = "QueueInactive"
	// ReasonWaitingInLine: its queue is StrictFIFO, and a gang ahead of it waits.
	ReasonWaitingInLine Reason = "WaitingInLine"
	// ReasonWaitingForArray: other jobs of its array take up all that AnnotationMaxParallel allows.
	ReasonWaitingForArray Reason = "WaitingForArray"
	// ReasonTimeLimitExceeded: it has run for as long as it may, and is not queued again.
	ReasonTimeLimitExceeded Reason = "TimeLimitExceeded"
	// ReasonNeverFits: it would not fit even if the cluster were empty.
	ReasonNeverFits Reason = "NeverFits"
	// ReasonMisconfigured: a setting stands in the way.
	ReasonMisconfigured Reason = "Misconfigured"
	// ReasonRefused: the API server rejected the release or an eviction, and the gang sits out its backoff.
	ReasonRefused Reason = "Refused"
	// ReasonRolledBack: a release was undone, and the gang sits out its backoff.
	ReasonRolledBack Reason = "RolledBack"
	// ReasonRequeued: it was below its minimum for too long, and gives up its nodes.
	ReasonRequeued Reason = "Requeued"
)

// Transient reports whether a gang that simply starts may wait for this reason on its way.
func (r Reason) Transient() bool {
	return r == ReasonPodsMissing || r == ReasonWaitingForBase || r == ReasonWaitingForTurn || r == ReasonReleased || r == ReasonWaitingForLaterPods
}

// InLine reports whether the gang only waits for its turn at nodes or at its team's quota.
func (r Reason) InLine() bool {
	return r == ReasonWaitingForCapacity || r == ReasonWaitingForQueueQuota || r == ReasonWaitingInLine
}

// Quota reports whether a ResourceQuota is the reason.
func (r Reason) Quota() bool { return r == ReasonWaitingForQuota || r == ReasonOverQuota }

// QueueQuota reports whether the gang's team queue is the reason.
func (r Reason) QueueQuota() bool {
	return r == ReasonWaitingForQueueQuota || r == ReasonExceedsMaxQuota || r == ReasonNoMatchingFlavor || r == ReasonQueueInactive || r == ReasonWaitingInLine
}

// WaitReasons lists every reason for which a minimum may have no nodes.
func WaitReasons() []Reason {
	return []Reason{
		ReasonReleased, ReasonNotJudged, ReasonOtherScheduler, ReasonPodsMissing, ReasonOtherGates, ReasonWaitingForBase,
		ReasonWaitingForTurn, ReasonWaitingForCapacity, ReasonWaitingForQuota, ReasonOverQuota, ReasonNeverFits, ReasonMisconfigured, ReasonRefused, ReasonRolledBack,
		ReasonPreempting, ReasonWaitingForClaims, ReasonRequeued, ReasonWaitingForLaterPods,
		ReasonWaitingForQueueQuota, ReasonExceedsMaxQuota, ReasonNoMatchingFlavor, ReasonQueueInactive, ReasonWaitingInLine, ReasonTimeLimitExceeded,
		ReasonWaitingForArray,
	}
}

// What the gang plugin writes on a pod as it lifts the gate. From these a
// restarted reconciler learns which nodes are assumed.
const (
	// AnnotationPromisedNode is the node on which the pod is assumed until it is bound.
	AnnotationPromisedNode = "grove.io/promised-node"
	// AnnotationReleasedAt is the time of the release, in RFC 3339.
	AnnotationReleasedAt = "grove.io/released-at"
	// AnnotationChargedTo is the ClusterQueue that the pod is charged to, a slash, and its flavors as RESOURCE=FLAVOR,...
	AnnotationChargedTo = "grove.io/charged-to"
	// AnnotationFromFlavors is the nodeSelector and tolerations that those flavors added, in JSON, so that a restore can take them out.
	// Only a pod without a controller has it, since no other is saved.
	AnnotationFromFlavors = "grove.io/from-flavors"
)

// How a gang is handed to another scheduler.
const (
	// LabelBackend names the back end that places the gang. A job kind sets it; without it, we place the gang ourselves.
	LabelBackend = "grove.io/gang-backend"
	// AnnotationBackendReady says that the back end's group object exists, so that the gates may be lifted.
	AnnotationBackendReady = "grove.io/backend-ready"
	// AnnotationGroupName is the name of that object, on the gang and its pods, where it is not the gang's.
	AnnotationGroupName = "grove.io/group-name"
	// AnnotationMinResources is what the minimum needs, from FormatResources, for the back ends that take it.
	AnnotationMinResources = "grove.io/min-resources"
	// AnnotationScheduleTimeout is how many seconds the coscheduling plugin waits for the whole gang.
	AnnotationScheduleTimeout = "grove.io/schedule-timeout-seconds"
	// AnnotationBackendProblem says, for people, why that object cannot be written.
	AnnotationBackendProblem = "grove.io/backend-problem"
)

// GroupName is the name of the back end's group object.
func (g *PodGang) GroupName() string { return cmp.Or(g.Annotations[AnnotationGroupName], g.Name) }

// FormatResources encodes the value of AnnotationMinResources.
func FormatResources(resources corev1.ResourceList) string {
	encoded, _ := json.Marshal(resources) //nolint:errchkjson // maps of quantities always encode
	return string(encoded)
}

// Annotations about topology.
const (
	// AnnotationPack, on a job, names a level of the network, such as rack, of which its pods must share one domain.
	// On a pod template it is about that template's pods alone.
	AnnotationPack = "grove.io/pack"
	// AnnotationPackPreferred is AnnotationPack for as long as the pods fit.
	AnnotationPackPreferred = "grove.io/pack-preferred"
	// AnnotationTopologyName, on a job or its PodGang, is the ClusterTopologyBinding that has those levels.
	AnnotationTopologyName = "grove.io/topology-name"
)
