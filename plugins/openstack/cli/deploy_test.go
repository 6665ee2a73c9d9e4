package cli

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestDeployTakesOnlyAFinishedGeneratorsVersion(t *testing.T) {
	generator := func(state api.State) api.Object {
		g := &api.OpenStackConfigGenerator{}
		g.Status.ConfigHash = "old"
		g.Progress().Enter(state, "", "", time.Unix(0, 0))
		return g
	}
	version := &api.OpenStackConfigVersion{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
	for want, all := range map[string]cloud{
		"version old":            {version, generator(api.Finished)},
		"has not finished":       {version, generator(api.Generating)},
		"several generators":     {version, generator(api.Finished), generator(api.Finished)},
		"has no ConfigGenerator": {version},
	} {
		var got string
		if found, err := all.versionToDeploy("", "ns"); err != nil {
			got = err.Error()
		} else {
			got = "version " + found.Name
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyTheLastFailedDeployBlocks(t *testing.T) {
	failed := func(name string, at int64) api.Object {
		d := &api.OpenStackDeploy{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		d.Status.Run = &api.DeployRun{Result: api.RunFailed, StartTime: ptr.To(metav1.Unix(at, 0)), CompletionTime: ptr.To(metav1.Unix(at+1, 0))}
		d.Progress().Enter(api.Error, "Failed", name+" has failed", time.Unix(at, 0))
		return d
	}
	if got := strings.Join(blockers(cloud{failed("a", 20), failed("b", 10)}.tree(false), false), "\n"); got != "Deploy/a: a has failed" {
		t.Errorf("got %q", got)
	}
}
