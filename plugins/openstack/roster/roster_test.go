package roster

import (
	"maps"
	"slices"
	"testing"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestAnIPSetIsToldOfTheHostsThatItLacks(t *testing.T) {
	set, machines, last := &api.OpenStackIPSet{}, []string{"db-2", "db-1"}, map[string]api.Host{"db-1": {}, "db-5": {}}
	if got := unlisted(set, machines, last); !slices.Equal(got, []string{"db-1", "db-2", "db-5"}) {
		t.Errorf("without a status: got %v", got)
	}
	set.Status.Hosts = map[string]api.Address{"db-0": {}, "db-1": {}}
	if got := unlisted(set, machines, last); !slices.Equal(got, []string{"db-2"}) {
		t.Errorf("with other names: got %v", got)
	}
}

func TestAnOwnerKeepsAnAddressThatItsIPSetLacks(t *testing.T) {
	set := &api.OpenStackIPSet{Spec: api.IPSetSpec{Networks: []string{"moved", "lost"}}}
	set.Status.Hosts = map[string]api.Address{"db-0": {IPAddresses: map[string]string{"moved": "new"}}}
	last := map[string]api.Host{"db-0": {Address: api.Address{IPAddresses: map[string]string{"moved": "old", "lost": "old", "left": "old"}}}}
	if got := (&Roster{OpenStackIPSet: set}).Hosts(last)["db-0"].IPAddresses; !maps.Equal(got, map[string]string{"moved": "new", "lost": "old"}) {
		t.Errorf("got %v", got)
	}
}
