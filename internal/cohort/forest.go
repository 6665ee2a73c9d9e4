package cohort

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

// Objects are those that decide what quota there is.
type Objects struct {
	ClusterQueues []*api.ClusterQueue
	Cohorts       []*api.Cohort
	Flavors       []*api.ResourceFlavor
	Topologies    []*api.Topology
}

// Forest is all trees of cohorts. A ClusterQueue without a cohort is a tree by itself.
type Forest struct{ queues, cohorts map[string]*Node }

// Queue returns a ClusterQueue, or nil.
func (f *Forest) Queue(name string) *Node { return f.queues[name] }

// Cohort returns one that has an object or is named by another, or nil.
func (f *Forest) Cohort(name string) *Node { return f.cohorts[name] }

// Build returns the trees with nothing charged. An object that is not valid adds no quota.
func Build(objects Objects) *Forest {
	f := &Forest{queues: map[string]*Node{}, cohorts: map[string]*Node{}}
	for _, c := range objects.Cohorts {
		f.cohort(c.Name).Parent = f.cohort(c.Spec.ParentName)
	}
	f.breakCycles()
	for _, c := range objects.Cohorts {
		f.cohorts[c.Name].describe(c.Spec.ResourceGroups, c.Spec.FairSharing, c.Validate())
	}
	known := newCatalog(objects)
	for _, q := range objects.ClusterQueues {
		n := newNode(q.Name)
		f.queues[q.Name], n.Parent = n, f.cohort(q.Spec.CohortName)
		n.describe(q.Spec.ResourceGroups, q.Spec.FairSharing, q.Validate())
		n.Inactive = cmp.Or(terminating(q), n.Inactive, known.problem(q), n.problemAbove(), stopped(q))
	}

	nodes := slices.AppendSeq(slices.Collect(maps.Values(f.queues)), maps.Values(f.cohorts))
	slices.SortFunc(nodes, func(a, b *Node) int { return cmp.Compare(b.depth(), a.depth()) })
	for _, n := range nodes {
		for _, a := range n.accounts {
			a.total = min(a.total+a.nominal, Unlimited)
			if a.parent != nil {
				a.kept = max(a.total-a.lendingLimit, 0)
				a.parent.total = min(a.parent.total+a.total-a.kept, Unlimited)
			}
		}
	}
	for _, n := range nodes {
		n.sumLendable()
	}
	return f
}

func newNode(name string) *Node { return &Node{Name: name, Weight: 1, accounts: map[Pair]*account{}} }

// cohort makes an empty one for a name that has no object.
func (f *Forest) cohort(name string) *Node {
	if name != "" && f.cohorts[name] == nil {
		f.cohorts[name] = newNode(name)
	}
	return f.cohorts[name]
}

// breakCycles makes a root of each cohort that is its own ancestor.
func (f *Forest) breakCycles() {
	var cyclic []*Node
	for _, n := range f.cohorts {
		above := n.Parent
		for steps := 0; above != nil && above != n && steps < len(f.cohorts); steps++ {
			above = above.Parent
		}
		if above == n {
			cyclic = append(cyclic, n)
		}
	}
	for _, n := range cyclic {
		n.Parent, n.Inactive = nil, &Problem{api.ReasonCohortCycle, "spec.parentName: Cohort " + n.Name + " is its own ancestor"}
	}
}

func (n *Node) describe(groups []api.ResourceGroup, sharing *api.FairSharing, invalid error) {
	if invalid != nil {
		n.Inactive = &Problem{api.ReasonInvalid, invalid.Error()}
		return
	}
	if n.Weight = sharing.WeightOrDefault(); sharing != nil {
		n.Root().fair = true
	}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				a := n.account(Pair{flavor.Name, quota.Name})
				a.nominal = kube.ValueOf(quota.Name, quota.NominalQuota)
				if quota.BorrowingLimit != nil {
					a.borrowingLimit = kube.ValueOf(quota.Name, *quota.BorrowingLimit)
				}
				if quota.LendingLimit != nil {
					a.lendingLimit = kube.ValueOf(quota.Name, *quota.LendingLimit)
				}
			}
		}
	}
}

func (n *Node) depth() (depth int) {
	for ; n.Parent != nil; n = n.Parent {
		depth++
	}
	return depth
}

func terminating(q *api.ClusterQueue) *Problem {
	if q.DeletionTimestamp == nil {
		return nil
	}
	return &Problem{api.ReasonTerminating, "it is being deleted, so it admits no new jobs"}
}

func stopped(q *api.ClusterQueue) *Problem {
	if policy := q.Spec.StopPolicy; policy.Stopped() {
		return &Problem{api.ReasonStopped, fmt.Sprint("spec.stopPolicy is ", policy)}
	}
	return nil
}

func (n *Node) problemAbove() *Problem {
	for above := n.Parent; above != nil; above = above.Parent {
		if p := above.Inactive; p != nil {
			return &Problem{p.Reason, "its Cohort " + above.Name + " is not usable: " + p.Message}
		}
	}
	return nil
}

// catalog has what a ClusterQueue may refer to.
type catalog struct {
	flavors    map[string]*api.ResourceFlavor
	topologies sets.Set[string]
}

func newCatalog(objects Objects) catalog {
	c := catalog{map[string]*api.ResourceFlavor{}, sets.New[string]()}
	for _, flavor := range objects.Flavors {
		c.flavors[flavor.Name] = flavor
	}
	for _, topology := range objects.Topologies {
		c.topologies.Insert(topology.Name)
	}
	return c
}

func (c catalog) problem(q *api.ClusterQueue) *Problem {
	for i, group := range q.Spec.ResourceGroups {
		for j, quotas := range group.Flavors {
			switch flavor := c.flavors[quotas.Name]; {
			case flavor == nil:
				return &Problem{api.ReasonFlavorNotFound, fmt.Sprintf("spec.resourceGroups[%d].flavors[%d].name: there is no ResourceFlavor %s", i, j, quotas.Name)}
			case flavor.Validate() != nil:
				return &Problem{api.ReasonInvalid, fmt.Sprintf("ResourceFlavor %s is not usable: %v", flavor.Name, flavor.Validate())}
			case flavor.Spec.TopologyName != "" && !c.topologies.Has(flavor.Spec.TopologyName):
				return &Problem{api.ReasonTopologyNotFound, fmt.Sprintf("spec.topologyName of ResourceFlavor %s: there is no Topology %s", flavor.Name, flavor.Spec.TopologyName)}
			}
		}
	}
	if checks := q.Spec.AdmissionChecksStrategy; checks != nil && len(checks.AdmissionChecks) > 0 {
		return &Problem{api.ReasonAdmissionCheckNotFound, "spec.admissionChecksStrategy: Grove runs no admission checks and no MultiKueue; remove the field, or install Kueue"}
	}
	return nil
}
