package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// bindingOf has a level for each domain, whose key is the prefix and the domain.
func bindingOf(prefix string, domains ...string) workload.Topology {
	binding := &topologyapi.ClusterTopologyBinding{}
	for _, domain := range domains {
		binding.Spec.Levels = append(binding.Spec.Levels, topologyapi.Level{Domain: domain, Key: prefix + domain})
	}
	return workload.Topology{Served: true, Binding: binding}
}

func laidOut(t *testing.T, manifest []byte, topology workload.Topology) *Layout {
	t.Helper()
	var set api.PodCliqueSet
	if err := yaml.Unmarshal(manifest, &set); err != nil {
		t.Fatal(err)
	}
	topology.Name = set.TopologyName()
	l, err := DryRun(&set, topology, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// packsOf writes a gang's constraints as where=required~preferred.
func packsOf(gang *gangapi.PodGang) string {
	var parts []string
	add := func(where string, c *gangapi.TopologyConstraint) {
		if c != nil {
			parts = append(parts, strings.TrimSuffix(where+"="+c.PackConstraint.Required+"~"+c.PackConstraint.Preferred, "~"))
		}
	}
	add("replica", gang.Spec.ReplicaTopologyConstraint)
	add("gang", gang.Spec.TopologyConstraint)
	for _, config := range gang.Spec.TopologyConstraintGroupConfigs {
		add(fmt.Sprint(config.Name, config.PodGroupNames), config.TopologyConstraint)
	}
	for _, group := range gang.Spec.PodGroups {
		add(group.Name, group.TopologyConstraint)
	}
	if gang.Annotations[gangapi.AnnotationBlocked] != "" {
		parts = append(parts, "blocked")
	}
	return strings.Join(parts, " ")
}

func TestConstraintsReachTheGangs(t *testing.T) {
	const set = `
metadata: {name: s}
spec:
  replicas: 1
  template:
    topologyConstraint: %s
    podCliqueScalingGroups: [{name: g, cliqueNames: [b, c], replicas: 2, topologyConstraint: %s}]
    cliques: [{name: a, topologyConstraint: %s}, {name: b}, {name: c}]`
	const (
		none     = "null"
		block    = "{topologyName: net, pack: {required: block}}"
		rack     = "{topologyName: net, pack: {required: rack}}"
		wishes   = "{topologyName: net, pack: {preferred: rack}}"
		nameless = "{pack: {required: rack, preferred: host}}"
		allWell  = "False/" + api.ReasonLevelsAvailable
	)
	full, rackless := bindingOf("x/", "block", "rack", "host"), bindingOf("x/", "block")
	tests := map[string]struct {
		set, group, clique string
		topology           workload.Topology
		base, scaled       string
		condition          string
	}{
		"unused":           {none, none, none, full, "", "", allWell},
		"unused, unserved": {none, none, none, workload.Topology{}, "", "", ""},
		"set":              {block, none, none, full, "replica=x/block gang=x/block", "replica=x/block gang=x/block", allWell},
		"all three": {
			block, rack, nameless, full,
			"replica=x/block gang=x/block s-0-g-0[s-0-g-0-b s-0-g-0-c]=x/rack s-0-a=x/rack~x/host", "replica=x/block gang=x/rack", allWell,
		},
		"only the gang that lacks a level waits": {none, block, rack, rackless, "s-0-g-0[s-0-g-0-b s-0-g-0-c]=x/block blocked", "gang=x/block", "True/" + api.ReasonLevelsUnavailable},
		"the set's level binds a scaled gang":    {rack, block, none, rackless, "s-0-g-0[s-0-g-0-b s-0-g-0-c]=x/block blocked", "gang=x/block blocked", "True/" + api.ReasonLevelsUnavailable},
		"a preference is dropped":                {wishes, none, none, rackless, "", "", "True/" + api.ReasonLevelsUnavailable},
		"no binding":                             {none, rack, none, workload.Topology{Served: true}, "blocked", "blocked", "Unknown/" + api.ReasonTopologyNotFound},
		"no such kind":                           {block, none, none, workload.Topology{}, "blocked", "blocked", "Unknown/" + api.ReasonTopologyDisabled},
		"packDomain without a name":              {"{packDomain: rack}", none, none, workload.Topology{Served: true}, "blocked", "blocked", "Unknown/" + api.ReasonTopologyNameMissing},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			l := laidOut(t, fmt.Appendf(nil, set, tc.set, tc.group, tc.clique), tc.topology)
			gangs, condition := l.Describe("").PodGangs(), ""
			if c := meta.FindStatusCondition(l.SetStatus(nil).Conditions, api.ConditionLevelsUnavailable); c != nil {
				condition = string(c.Status) + "/" + c.Reason
			}
			got := []string{packsOf(gangs[0]), packsOf(gangs[1]), condition, gangs[0].Annotations[gangapi.AnnotationTopologyName]}
			if diff := cmp.Diff([]string{tc.base, tc.scaled, tc.condition, l.Set.TopologyName()}, got); diff != "" {
				t.Errorf("base gang, scaled gang, condition, topology (-want +got):\n%s", diff)
			}
		})
	}
}

// The samples, and the record of what upstream made of them, are not ours to commit.
func TestGangsMatchUpstreamsForItsTopologySamples(t *testing.T) {
	records, _ := filepath.Glob("../../../../shared/data/grove/samples/e2e/tas-*.children.json")
	if len(records) == 0 {
		t.Skip("the upstream samples are not beside the checkout")
	}
	type podGroup struct {
		MinReplicas        int32
		TopologyConstraint *gangapi.TopologyConstraint
	}
	type spec struct {
		PodGroups                      map[string]podGroup
		TopologyConstraint             *gangapi.TopologyConstraint
		TopologyConstraintGroupConfigs []gangapi.TopologyConstraintGroupConfig
	}
	type child struct{ Spec spec }
	for _, path := range records {
		t.Run(filepath.Base(path), func(t *testing.T) {
			record, recordErr := os.ReadFile(path)
			manifest, manifestErr := os.ReadFile(strings.TrimSuffix(path, "children.json") + "yaml")
			var upstream struct{ PodGang map[string]child }
			if err := errors.Join(recordErr, manifestErr, json.Unmarshal(record, &upstream)); err != nil {
				t.Fatal(err)
			}
			topology := bindingOf("kubernetes.io/", "zone", "block", "rack", "host")
			topology.Binding.Spec.Levels[3].Key += "name"
			if strings.Contains(path, "h100") {
				topology.Binding.Spec.Levels = []topologyapi.Level{{Domain: "block", Key: "kubernetes.io/rack"}}
			}
			ours := map[string]child{}
			for _, gang := range laidOut(t, manifest, topology).Describe("").PodGangs() {
				s := spec{map[string]podGroup{}, gang.Spec.TopologyConstraint, gang.Spec.TopologyConstraintGroupConfigs}
				for _, group := range gang.Spec.PodGroups {
					s.PodGroups[group.Name] = podGroup{group.MinReplicas, group.TopologyConstraint}
				}
				ours[gang.Name] = child{s}
			}
			if diff := cmp.Diff(upstream.PodGang, ours); diff != "" {
				t.Errorf("gangs (-upstream +ours):\n%s", diff)
			}
		})
	}
}
