package api

import "slices"

// The Secrets that a ControlPlane makes, and that nothing can make again with the same values.
const (
	PasswordsSecret = "tripleo-passwords"
	PasswordsKey    = "tripleo-overcloud-passwords.yaml"
	SSHSecret       = "osp-controlplane-ssh-keys"
)

// AnnotationStartPending is on a VirtualMachine from its creation until it has been started, so that it is started once.
const AnnotationStartPending = "grove.io/start-pending"

// Remembers reports whether the status of a kind holds what no reconciler could find out again,
// such as which host has which name, or what has been deployed. A restore must bring that back.
func Remembers(kind string) bool {
	return slices.Contains([]string{
		"OpenStackNetConfig", "OpenStackNet", "OpenStackMACAddress", "OpenStackIPSet",
		"OpenStackControlPlane", "OpenStackVMSet", "OpenStackClient", "OpenStackBaremetalSet",
		"OpenStackConfigGenerator", "OpenStackDeploy",
	}, kind)
}
