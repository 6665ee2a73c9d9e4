//go:build unix

package status

import (
	"context"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/internal/lease"
)

func TestALostConnectionShowsAndRecovers(t *testing.T) {
	t.Parallel()
	c := demoCluster(t)
	c.withJob(t, "lost")
	p := c.proxy(t)
	s := open(t, deps(), p.kubeconfig, "-n lost")
	s.see(`› web .*2/2`)

	p.disconnect()
	s.see(`✗ offline`, `Connection lost for \d+s; data is stale`, `› web .*2/2`)
	// A tab that was never loaded has nothing stale to show.
	s.press("2")
	s.see(`✗ .*cannot reach the cluster`)
	c.grove(t, "job scale web -n lost --replicas 2 --wait")

	p.cut.Store(false)
	s.see(`topology default`, `not offline`, `not Connection lost`)
	s.press("1")
	s.see(`› web .*4/4`)
}

// It is not parallel, since it takes the Lease.
func TestTheHeaderFollowsTheAgent(t *testing.T) {
	c := demoCluster(t)
	s := c.open(t, "-n demo")
	s.see(`○ no agent`, `› big`)

	agent, err := lease.NewCandidate(c.config, lease.Agent, clock.RealClock{})
	must(t, err)
	must(t, agent.Hold(t.Context(), func(context.Context, bool) error {
		s.see(`● agent running`)
		return nil
	}))
	s.see(`○ no agent`)
}

func TestAUserOfOneNamespaceSeesWhatThatAllows(t *testing.T) {
	t.Parallel()
	c := demoCluster(t)
	s := c.open(t, "-n demo -A --as viewer")
	s.see(`namespace demo`, `✗ .*forbidden`, `administrator for that permission`)

	must(t, c.client.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: demo, Name: "viewer"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "viewer"}},
	}))
	s.see(`› big .*Waiting for capacity`, `\? agent unknown`, `not Connection lost`)
	s.press("k")
	s.see(`not You may not list`)
	s.press("0")
	s.see(`You may not list the jobs of all namespaces`, `namespace demo`, `› big`)
	s.press("enter")
	s.see(`pod/big-0-rank`, `needs 48 nvidia.com/gpu`, `─ Events`, `not ✗`)
	s.press("ctrl+d", "tab", "enter")
	s.see(`✗ delete big: `, `"viewer"\s+cannot\s+delete`)

	s.press("2")
	s.see(`These are the nodes that your\s+jobs`, `b\d-r\d-n\d +8 +\d +llm`)
	s.press("3")
	s.see(`big-0 +- +6 .*Capacity +needs 48`, `what the last`)
	s.press("n")
	s.see(`You may not list namespaces`)
	s.press("default", "enter", "1")
	s.see(`namespace default`, `✗ .*forbidden`)
}
