package api

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// State is where an object stands, and the type of its one true condition.
type State string

// The states.
const (
	Waiting        State = "Waiting"
	Error          State = "Error"
	Configuring    State = "Configuring"
	Configured     State = "Configured"
	Created        State = "Created"
	Empty          State = "Empty"
	Provisioning   State = "Provisioning"
	Provisioned    State = "Provisioned"
	Deprovisioning State = "Deprovisioning"
	Insufficient   State = "Insufficient availability"
	Initializing   State = "Initializing"
	Generating     State = "Generating"
	Finished       State = "Finished"
)

// Ready reports whether nothing is left to do.
func (s State) Ready() bool {
	return slices.Contains([]State{Configured, Created, Empty, Provisioned, Finished, Saved, Restored}, s)
}

// Failed reports whether somebody must act.
func (s State) Failed() bool {
	return slices.Contains([]State{Error, Insufficient, SaveError, RestoreError}, s)
}

// Condition is a state that the object is in, or has been in.
type Condition struct {
	Type    State                  `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
	// The API spells it so.
	LastHeartbeatTime  *metav1.Time `json:"lastHearbeatTime,omitempty"`
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`
}

// Progress is the part of the status that all kinds share.
type Progress struct {
	// One condition is true. Those of earlier states stay, false.
	Conditions []Condition `json:"conditions,omitempty"`
	// The generation of the spec that the status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// Current returns the true condition, which is empty before the first pass.
func (p *Progress) Current() Condition {
	for _, c := range p.Conditions {
		if c.Status == metav1.ConditionTrue {
			return c
		}
	}
	return Condition{}
}

// Enter makes one state the true one. Times move only with what they describe, so that a repeat changes nothing.
func (p *Progress) Enter(state State, reason, message string, now time.Time) {
	stamp := kube.Stamp(now)
	if !slices.ContainsFunc(p.Conditions, func(c Condition) bool { return c.Type == state }) {
		p.Conditions = append(p.Conditions, Condition{Type: state})
	}
	for i := range p.Conditions {
		c, status := &p.Conditions[i], metav1.ConditionFalse
		if c.Type == state {
			status = metav1.ConditionTrue
			if c.Reason != reason || c.Message != message {
				c.Reason, c.Message, c.LastHeartbeatTime = reason, message, &stamp
			}
		}
		if c.Status != status {
			c.Status, c.LastTransitionTime, c.LastHeartbeatTime = status, &stamp, &stamp
		}
	}
}

// Observed reports whether an object's status is about its present spec.
func Observed(obj Object) bool { return obj.Progress().ObservedGeneration == obj.GetGeneration() }

// Standing repeats the true condition.
type Standing struct {
	State State `json:"state,omitempty"`
	// The condition's message.
	Reason string `json:"reason,omitempty"`
}

// SetStanding is how far a set of machines has come.
type SetStanding struct {
	Standing   `json:",inline"`
	ReadyCount int `json:"readyCount,omitempty"`
}

// Address is a hostname and the addresses that it holds.
type Address struct {
	Hostname string `json:"hostname"`
	// The name of the host's machine.
	// +kubebuilder:default=unassigned
	HostRef string `json:"hostRef"`
	// For each subnet, an address with its prefix length.
	IPAddresses map[string]string `json:"ipaddresses,omitempty"`
}

// Host is a machine, a client pod or a virtual IP.
type Host struct {
	Address `json:",inline"`
	// +optional
	ProvisioningState State `json:"provisioningState"`
	// Whether the machine bears the removal mark.
	// +kubebuilder:default=false
	AnnotatedForDeletion bool `json:"annotatedForDeletion"`
	// +optional
	UserDataSecretName string `json:"userDataSecretName"`
	// +optional
	NetworkDataSecretName string `json:"networkDataSecretName"`
}
