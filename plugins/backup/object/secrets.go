package object

import (
	"slices"

	openstack "github.com/kubectl-grove/grove/plugins/openstack/api"
)

// SecretKinds returns Secrets, and then the kinds whose objects hold copies of their values.
func SecretKinds() []*Type {
	return []*Type{
		{Version: "v1", Resource: Secrets, Kind: "Secret"},
		{Group: openstack.Group, Version: "v1beta1", Resource: "openstackbackups", Kind: "OpenStackBackup", ShortNames: []string{"osbackup", "osbackups"}},
		// Its exports and its diff quote the cloud's passwords.
		{Group: openstack.Group, Version: "v1beta1", Resource: "openstackconfigversions", Kind: "OpenStackConfigVersion", ShortNames: []string{"osconfigversion", "osconfigversions"}},
	}
}

// HoldsSecrets reports whether the kind is one of SecretKinds.
func HoldsSecrets(t *Type) bool {
	return slices.ContainsFunc(SecretKinds(), func(kind *Type) bool { return kind.Group == t.Group && kind.Resource == t.Resource })
}

// ExcludesSecrets reports whether the selection leaves out Secrets by name, which stands for all of SecretKinds.
func (s Selection) ExcludesSecrets() bool { return SecretKinds()[0].Among(s.ExcludeKinds) }
