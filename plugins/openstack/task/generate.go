package task

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// The inputs of the generator's Job, besides InputGit.
const (
	// InputRendered has the files that the reconciler renders. Those that are Heat environments are applied in the order of their names.
	InputRendered Input = "rendered"
	// InputCustom has the user's environments, which are applied last.
	InputCustom Input = "custom"
	// InputCustomSecret has those of the user's environments that are kept in a Secret. They count as InputCustom.
	InputCustomSecret Input = "custom-secret"
	// InputTarballs has archives that are unpacked over the templates.
	InputTarballs Input = "tarballs"
	// InputPasswords has an environment that is applied first.
	InputPasswords Input = "passwords"
	// InputHeat is the Secret of the EphemeralHeat.
	InputHeat Input = "heat"
)

// KeyHeatPassword in InputHeat is the token that Heat's API asks for.
const KeyHeatPassword = "password"

// The layout of a version's branch.
const (
	PlaybookDir   = "tripleo-ansible"
	InventoryFile = PlaybookDir + "/tripleo-ansible-inventory.yaml"
	GroupVarsFile = PlaybookDir + "/group_vars/overcloud.json"
	CephUserFile  = "ceph_client_user.json"
	// ExportsFile repeats the ConfigVersion's exports, so that the object can be made again from the branch.
	ExportsFile = "ctlplane-exports.yaml"
	// PlainFile exists if the playbooks are the user's own, and need nothing of TripleO.
	PlainFile = "plain-templates"
)

// Generate is the settings of the generator's Job. The Job succeeds once the
// ConfigVersion named Hash exists, which has the exports.
type Generate struct {
	Namespace string `json:"namespace"`
	Generator string `json:"generator"`
	// Hash names the branch and the ConfigVersion.
	Hash    string      `json:"hash"`
	Release api.Release `json:"release"`
	// HeatURL ends with the tenant, as in http://heat-default.openstack.svc:8004/v1/admin.
	HeatURL string `json:"heatURL"`
	// HeatEnvs are relative to the templates' folder environments.
	HeatEnvs []string `json:"heatEnvs,omitempty"`
	// Interactive makes the Job wait for somebody to run the body by hand.
	Interactive bool `json:"interactive,omitempty"`
	// Digest is filled in by GenerateJob. Mounts follow later edits, and what they hold then must not be pushed under Hash.
	Digest string `json:"digest"`
}

// GenerateJob describes the generator's Job.
type GenerateJob struct {
	Generate
	AgentImage, ToolImage string
	// Account needs GenerateRules.
	Account               string
	GitSecret, HeatSecret string
	// The objects that Hash was made from. Tarballs and the Secrets may be nil.
	Rendered, Custom, Tarballs *corev1.ConfigMap
	CustomSecret, Passwords    *corev1.Secret
}

// GenerateRules are the rights that the generator's Job needs in its namespace.
func GenerateRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(api.Group, "openstackconfigversions", "get list create patch")}
}

// Spec tries three times, unless a failure is final.
func (j GenerateJob) Spec() (batchv1.JobSpec, error) {
	const body = "generate"
	mounts, files := []Mount{{Input: InputGit, Secret: j.GitSecret}, {Input: InputHeat, Secret: j.HeatSecret}}, map[Input]Files{}
	mount := func(input Input, config *corev1.ConfigMap) {
		if config != nil {
			mounts, files[input] = append(mounts, Mount{Input: input, ConfigMap: config.Name}), FilesOf(config)
		}
	}
	mount(InputRendered, j.Rendered)
	mount(InputCustom, j.Custom)
	mount(InputTarballs, j.Tarballs)
	if j.CustomSecret != nil {
		mounts = append(mounts, Mount{Input: InputCustomSecret, Secret: j.CustomSecret.Name})
		maps.Copy(files[InputCustom], j.CustomSecret.Data)
	}
	if j.Passwords != nil {
		mounts, files[InputPasswords] = append(mounts, Mount{Input: InputPasswords, Secret: j.Passwords.Name}), j.Passwords.Data
	}
	j.Digest = Digest(files)
	template, err := Pod{Body: body, AgentImage: j.AgentImage, ToolImage: j.ToolImage, Account: j.Account, Settings: j.Generate, Mounts: mounts}.Template()
	return batchv1.JobSpec{
		Template: template, BackoffLimit: ptr.To[int32](2),
		// Two pods at once would delete each other's stack.
		PodReplacementPolicy: ptr.To(batchv1.Failed),
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
			{Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{
				{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue},
			}},
			{Action: batchv1.PodFailurePolicyActionFailJob, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
				ContainerName: ptr.To(body), Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{ExitFinal},
			}},
		}},
	}, err
}

// Digest sums up inputs. One that is empty counts as absent.
func Digest(inputs map[Input]Files) string {
	sum := sha256.New()
	for _, input := range slices.Sorted(maps.Keys(inputs)) {
		for _, name := range slices.Sorted(maps.Keys(inputs[input])) {
			fmt.Fprintf(sum, "%s %q %x\n", input, name, sha256.Sum256(inputs[input][name]))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
