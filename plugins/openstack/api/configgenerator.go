package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// LabelGeneratorInput is put on the ConfigMaps that a generator reads, so that they are watched and saved.
	LabelGeneratorInput = "playbook-generator-input"
	// LabelGeneratorSecret is put on the Secrets that a generator reads, so that they are watched.
	LabelGeneratorSecret = "grove.io/generator-input"
	// AnnotationRegenerate on a generator counts as an input: each new value gives a new version.
	AnnotationRegenerate = "grove.io/regenerate"
	// GeneratorJobPrefix and a generator's name make that of its Job.
	GeneratorJobPrefix = "generate-config-"
)

// OpenStackConfigGenerator turns the cloud's hosts, networks and Heat environments into Ansible playbooks in a git repository.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osconfiggenerator;osconfiggenerators
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.currentState`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.configHash`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.currentReason`,priority=1
type OpenStackConfigGenerator struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ConfigGeneratorSpec   `json:"spec"`
	Status ConfigGeneratorStatus `json:"status,omitzero"`
}

// OpenStackConfigGeneratorList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackConfigGeneratorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackConfigGenerator `json:"items"`
}

// Progress implements Object.
func (o *OpenStackConfigGenerator) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackConfigGenerator) ShowState(state State, message string) any {
	o.Status.CurrentState, o.Status.CurrentReason = state, message
	return o.Status
}

// ConfigGeneratorSpec names the inputs, and the repository that takes the result.
type ConfigGeneratorSpec struct {
	// A ConfigMap of Heat environment files, which are applied last and in the order of their keys.
	HeatEnvConfigMap string `json:"heatEnvConfigMap"`
	// A Secret of further such files, for those that hold passwords. The keys of both are ordered together.
	HeatEnvSecret string `json:"heatEnvSecret,omitempty"`
	// A ConfigMap whose binaryData holds tar archives, which are unpacked over the templates.
	TarballConfigMap string `json:"tarballConfigMap,omitempty"`
	// Files that come with the templates, as paths below their directory environments.
	// +kubebuilder:default={}
	// +kubebuilder:validation:MaxItems=256
	HeatEnvs []string `json:"heatEnvs,omitempty"`
	// A Secret with git_url and git_ssh_identity.
	GitSecret string `json:"gitSecret"`
	// Whether Pacemaker may power off the virtual machines of a role that has three. Their image needs fence_kubevirt.
	// +optional
	EnableFencing bool `json:"enableFencing"`
	// The roles that TripleO is told of. If empty, all.
	// +kubebuilder:default={}
	// +kubebuilder:validation:MaxItems=256
	Roles []string `json:"roles,omitempty"`
	// On 17.1, for each role, some hosts that TripleO is to see in another role.
	// +kubebuilder:validation:MaxProperties=64
	TripleoRoleOverride map[string]RoleOverride `json:"tripleoRoleOverride,omitempty"`
	// The image that holds the templates and TripleO's programs. If empty, that of the control plane's client.
	ImageURL string `json:"imageURL,omitempty"`
	// The Job waits beside its Heat, for somebody to run it by hand.
	// +kubebuilder:default=false
	Interactive bool `json:"interactive,omitempty"`
	// The Heat that is started for each run.
	EphemeralHeatSettings EphemeralHeatSpec `json:"ephemeralHeatSettings,omitzero"`
	// When a result was last asked for. A change runs a Job that has failed once more, and is otherwise without effect.
	RequestedAt string `json:"requestedAt,omitempty"`
	// Ways to generate without a whole cloud.
	Debug GeneratorDebug `json:"debug,omitzero"`
}

// Includes reports whether TripleO is told of a role of machines.
func (s *ConfigGeneratorSpec) Includes(role string) bool {
	moved, overridden := s.TripleoRoleOverride[role]
	return len(s.Roles) == 0 || slices.Contains(s.Roles, role) || (overridden && slices.Contains(s.Roles, moved.RoleName))
}

// RoleOverride moves hosts to another role, and leaves their names and addresses as they are.
type RoleOverride struct {
	// The role that they move to.
	RoleName string `json:"roleName"`
	// The hosts that move, by the number in which their names end.
	HostIndexMap map[string]bool `json:"hostIndexMap"`
}

// GeneratorDebug replaces what a generator would take from the cloud.
type GeneratorDebug struct {
	// Do not wait for the control plane and the machines.
	SkipWaiting bool `json:"skipWaiting,omitempty"`
	// In place of the control plane's release. skipWaiting needs it.
	OpenStackRelease string `json:"openStackRelease,omitempty"`
	// A ConfigMap to use in place of the rendered files. It needs the key rendered-tripleo-config.yaml.
	TripleoDeployConfigOverride string `json:"tripleoDeployConfigOverride,omitempty"`
}

// ConfigGeneratorStatus says what was last generated.
type ConfigGeneratorStatus struct {
	Progress `json:",inline"`
	// +optional
	CurrentState State `json:"currentState"`
	// The true condition's message.
	// +optional
	CurrentReason string `json:"currentReason"`
	// The hash over the inputs of the last run that succeeded, which names its branch and its ConfigVersion.
	// +optional
	ConfigHash string `json:"configHash"`
}
