package api

import "strconv"

// Labels on a set's children. Those that every job kind shares are in packages kube and podspec.
const (
	LabelSetReplica   = "grove.io/podcliqueset-replica-index"
	LabelGroup        = "grove.io/podcliquescalinggroup"
	LabelGroupReplica = "grove.io/podcliquescalinggroup-replica-index"
	LabelClique       = "grove.io/podclique"
	LabelPodIndex     = "grove.io/podclique-pod-index"
	LabelTemplateHash = "grove.io/pod-template-hash"
)

// AnnotationMNNVLGroup opts a set, group or clique into a multi-node NVLink domain.
const AnnotationMNNVLGroup = "grove.io/mnnvl-group"

// Conditions of a set.
const (
	// ConditionValid is False while the spec breaks a rule; nothing is changed meanwhile.
	ConditionValid = "Valid"
	// ConditionChildrenCreated is False while the API server or a quota refuses a child.
	ConditionChildrenCreated = "ChildrenCreated"
	// ConditionAvailable is True when every replica has the minimum of each role ready.
	ConditionAvailable = "Available"
)

// Reasons for which a condition of a set is False. Available may also give a gang's reason.
const (
	ReasonInvalid  = "Invalid"
	ReasonCreating = "Creating"
	// ReasonRefused: the API server rejects a child.
	ReasonRefused = "Refused"
	// ReasonWaitingForQuota: a ResourceQuota has too little left.
	ReasonWaitingForQuota = "WaitingForQuota"
	// ReasonOverQuota: a gang needs more than a ResourceQuota allows in all.
	ReasonOverQuota = "OverQuota"
	ReasonCrashing  = "Crashing"
	ReasonStarting  = "Starting"
)

// Conditions of cliques and scaling groups.
const (
	ConditionScheduled = "PodCliqueScheduled"
	ConditionBreached  = "MinAvailableBreached"
)

// ReplicaName names one replica of a set or scaling group. For a set it is also
// the name of that replica's Service and base gang.
func ReplicaName(parent string, index int32) string {
	return parent + "-" + strconv.Itoa(int(index))
}

// ChildName names the clique or scaling group that a replica makes from a template.
func ChildName(replica, template string) string {
	return replica + "-" + template
}
