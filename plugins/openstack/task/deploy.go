package task

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// InputSSH is the client's SSH Secret.
const InputSSH Input = "ssh"

// KeyIdentity in InputSSH is the private key that lets the deployer into the hosts.
const KeyIdentity = "identity"

// Deploy is the settings of the deployer's Job. What to run is in the Deploy itself.
type Deploy struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID and Generation are those of the Deploy that the Job was made for. It starts for no other.
	UID        types.UID   `json:"uid"`
	Generation int64       `json:"generation"`
	Release    api.Release `json:"release"`
	// Enrolment is an archive of the client's FreeIPA files, if it has any.
	Enrolment string `json:"enrolment,omitempty"`
}

// DeployRules are the rights that the deployer's Job needs. Each is for one object.
func DeployRules(d *api.OpenStackDeploy) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(api.Group, "openstackdeploys", "get", d.Name),
		kube.Rule(api.Group, "openstackdeploys/status", "patch", d.Name),
		kube.Rule(api.Group, "openstackconfigversions", "get", d.Spec.ConfigVersion),
		kube.Rule("", "secrets", "get patch", d.ExportsName()),
		kube.Rule("", "configmaps", "get patch", api.KnownHostsConfigMap),
	}
}
