package snapshot

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestABackupStaysInItsNamespaceAndIsBounded(t *testing.T) {
	backup := &api.OpenStackBackup{}
	backup.Namespace = "ours"
	secret := []runtime.RawExtension{{Raw: []byte(`{"metadata": {"name": "s", "namespace": "theirs"}}`)}}
	backup.Spec.Secrets.Items = secret
	if s, err := Decode(backup); err != nil || len(s) != 1 || s[0].GetNamespace() != backup.Namespace {
		t.Errorf("got %v and %v, want one Secret in the Backup's namespace", s, err)
	}
	backup.Spec.Secrets.Items = slices.Repeat(secret, maxItems+1)
	if _, err := Decode(backup); err == nil {
		t.Error("a list past the limit was decoded")
	}
}

func TestTheListsWithinObjectsAreBoundedTogether(t *testing.T) {
	for _, entry := range []string{"{}", "null"} {
		backup := &api.OpenStackBackup{}
		config := []runtime.RawExtension{{Raw: []byte(`{"spec": {"networks": [` + strings.Repeat(entry+",", maxParts/2) + `{}]}}`)}}
		backup.Spec.CRs.NetConfigs.Items = config
		if _, err := Decode(backup); err != nil {
			t.Errorf("half the limit of %s: %v", entry, err)
		}
		backup.Spec.CRs.NetConfigs.Items = slices.Repeat(config, 2)
		if _, err := Decode(backup); err == nil || !strings.Contains(err.Error(), "list entries") {
			t.Errorf("past the limit of %s: %v", entry, err)
		}
	}
}
