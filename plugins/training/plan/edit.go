package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	aimasterapi "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// podInputs is all of a job's spec that its pods are made from. Its JSON is hashed
// and the hash is stored, so a new field must be omitted while it is empty.
type podInputs struct {
	Roles         map[api.ReplicaType]roleInputs `json:"roles"`
	PriorityClass string                         `json:"priorityClass,omitempty"`
	Backend       string                         `json:"backend,omitempty"`
	Processes     string                         `json:"processes,omitempty"`
	Elastic       *api.ElasticPolicy             `json:"elastic,omitempty"`
	Dynamic       bool                           `json:"dynamic,omitempty"`
}

type roleInputs struct {
	Template      corev1.PodTemplateSpec `json:"template"`
	RestartPolicy corev1.RestartPolicy   `json:"restartPolicy"`
	Size          int32                  `json:"size,omitempty"`
}

// SpecHash identifies what a job's pods are made from.
func SpecHash(job api.Job) string {
	in := podInputs{
		Roles: map[api.ReplicaType]roleInputs{}, PriorityClass: job.Policy().Scheduling().PriorityClass, Backend: job.GetAnnotations()[podspec.KeyBackend],
	}
	for _, role := range api.RolesOf(job) {
		own := roleInputs{Template: role.Template, RestartPolicy: role.PodRestartPolicy(job)}
		if !Resizable(job, role.Name) {
			own.Size = role.Size
		}
		in.Roles[role.Type] = own
	}
	switch job := job.(type) {
	case *api.TFJob:
		in.Dynamic = job.Spec.EnableDynamicWorker
	case *api.PyTorchJob:
		in.Processes, _ = job.Processes()
		if in.Elastic = job.Spec.ElasticPolicy.DeepCopy(); in.Elastic != nil {
			in.Elastic.Metrics = nil
		}
	}
	encoded, _ := json.Marshal(in) //nolint:errchkjson // API types always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Resizable reports whether the running pods cope with a change of the role's size. The role is named in lower case.
func Resizable(job api.Job, role string) bool {
	worker := strings.EqualFold(role, string(api.Worker))
	switch job := job.(type) {
	case *api.TFJob:
		// An AIMaster supervisor resizes its job's parameter servers, and tells the running pods itself.
		supervised := kube.ControllerName(job, aimasterapi.GroupVersion().WithKind(aimasterapi.Kind)) != ""
		return supervised || (worker && job.Spec.EnableDynamicWorker)
	case *api.PyTorchJob:
		return worker && job.Spec.ElasticPolicy != nil
	}
	return false
}

// EditPending reports whether the job's pods run on with an earlier spec.
func (p *Plan) EditPending() bool { return p.Active() && p.Status.SpecHash != p.specHash }

// applyEdit starts a new run from an edited spec, and reports whether it did. Pods that
// have nodes are left running for as long as none has to be added, replaced or removed,
// or the agent has no memory for their successors.
func (p *Plan) applyEdit() bool {
	if p.Status.SpecHash == "" && !p.editedBeforeFirstStatus() {
		p.Status.SpecHash = p.specHash
	}
	if p.Status.SpecHash == p.specHash {
		return false
	}
	if p.started() && (p.MemoryProblem() != nil || (!p.addsPods() && len(p.Slots(Leaving, Outdated))+len(p.droppedPods()) == 0)) {
		return false
	}
	if len(p.Slots(Live, Leaving)) > 0 {
		p.event(corev1.EventTypeNormal, "SpecChanged", "the spec has changed, so all pods are replaced")
	}
	p.Status.SpecHash = p.specHash
	p.startOver()
	return true
}

// addsPods is false where the only pods that are missing are extras that have no quota.
func (p *Plan) addsPods() bool {
	p.shareMinimum()
	gang := p.Gang()
	withheld := gang != nil && gang.Obstacle() != nil && gangapi.Reason(gang.Obstacle().Reason).Quota() && len(gang.Status.AdmittedReplicas) == 0
	return slices.ContainsFunc(p.Roles, func(role *Role) bool {
		return len(role.In(Missing)) > 0 && (!withheld || len(role.In(Live)) < int(role.Minimum))
	})
}

// editedBeforeFirstStatus covers an edit that came between the first pods and the status that records their hash.
func (p *Plan) editedBeforeFirstStatus() bool {
	return p.Job.GetGeneration() > max(p.Job.State().ObservedGeneration, 1) && len(p.Slots(Live)) > 0 && !p.started()
}

func (p *Plan) started() bool {
	return slices.ContainsFunc(p.Slots(Live), (*Slot).hasNode)
}

// droppedPods are the unfinished pods of replicas that the spec no longer has, and that the other pods count on.
func (p *Plan) droppedPods() map[string]*corev1.Pod {
	dropped := maps.Clone(p.Observed.Pods)
	for _, role := range p.Roles {
		for _, slot := range role.Slots {
			delete(dropped, slot.Name)
		}
	}
	maps.DeleteFunc(dropped, func(_ string, pod *corev1.Pod) bool {
		return kube.PodFinished(pod) || Resizable(p.Job, pod.Labels[api.LabelReplicaType])
	})
	return dropped
}
