package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Topology is what a cluster has of the ClusterTopologyBinding that a set names.
type Topology struct {
	// Served says that the cluster has the kind.
	Served bool
	// Binding is nil if it does not exist.
	Binding *topologyapi.ClusterTopologyBinding
}

// key is a domain's node label, or "" if that is not known.
func (t Topology) key(domain api.Domain) string {
	if t.Binding == nil {
		return ""
	}
	return t.Binding.Key(string(domain))
}

// CheckNesting returns why a new set does not go with its binding, or nil. One that
// has been acted on stays valid, so that an edit of the binding cannot stop its repairs.
func (t Topology) CheckNesting(set *api.PodCliqueSet) error {
	if t.Binding == nil || set.Status.CurrentGenerationHash != "" {
		return nil
	}
	return set.ValidateNesting(t.Binding.Domains()).ToAggregate()
}

// lack says why the domains have no node label, and what would give them one.
func (t Topology) lack(name string, domains []api.Domain) (reason, cause, remedy string) {
	switch {
	case name == "":
		return api.ReasonTopologyNameMissing, "no topologyConstraint has a topologyName", "add one from kubectl grove topology list"
	case !t.Served:
		return api.ReasonTopologyDisabled, "the cluster has no ClusterTopologyBinding kind", "run kubectl grove install --enable topology"
	case t.Binding == nil:
		return api.ReasonTopologyNotFound, "ClusterTopologyBinding " + name + " does not exist", "run kubectl grove topology create " + name + " --detect"
	default:
		return api.ReasonLevelsUnavailable,
			fmt.Sprintf("ClusterTopologyBinding %s has no level %s, only %s", name, join(domains), strings.Join(t.Binding.Domains(), ", ")),
			"add the level with kubectl edit clustertopologybinding " + name
	}
}

func join(domains []api.Domain) string {
	names := make([]string, len(domains))
	for i, domain := range domains {
		names[i] = string(domain)
	}
	return strings.Join(names, ", ")
}

// Condition says whether the set's constraints can be kept, and what happens meanwhile.
func (t Topology) Condition(set *api.PodCliqueSet) kube.Condition {
	known := func(domain api.Domain) bool { return t.key(domain) != "" }
	required, preferred := set.Domains()
	required, preferred = slices.DeleteFunc(required, known), slices.DeleteFunc(preferred, known)
	if len(required)+len(preferred) == 0 {
		return kube.Condition{Type: api.ConditionLevelsUnavailable, Reason: api.ReasonLevelsAvailable, Message: "every level that the set names exists"}
	}
	reason, message, remedy := t.lack(set.TopologyName(), slices.Concat(required, preferred))
	if len(required) > 0 {
		message += ", so new pods that require one " + join(required) + " wait"
	}
	if len(preferred) > 0 {
		message += "; the preference for one " + join(preferred) + " is dropped"
	}
	return kube.Condition{Type: api.ConditionLevelsUnavailable, True: true, Unknown: t.Binding == nil, Reason: reason, Message: message + "; " + remedy}
}

func (l *Layout) setLevelsCondition(conditions *[]metav1.Condition) {
	if topology := l.Observed.Topology; topology.Served || l.Set.Constrained() {
		kube.SetCondition(conditions, topology.Condition(l.Set), l.Set.Generation, l.now)
	} else {
		meta.RemoveStatusCondition(conditions, api.ConditionLevelsUnavailable)
	}
}

// translation turns one gang's constraints from domains into node labels.
type translation struct {
	Topology
	used bool
	// unmet holds the required domains that have no label.
	unmet []api.Domain
}

func (t *translation) of(c *api.TopologyConstraint) *gangapi.TopologyConstraint {
	if c == nil {
		return nil
	}
	t.used = true
	pack := gangapi.PackConstraint{Required: t.key(c.Required()), Preferred: t.key(c.Preferred())}
	if c.Required() != "" && pack.Required == "" && !slices.Contains(t.unmet, c.Required()) {
		t.unmet = append(t.unmet, c.Required())
	}
	if pack == (gangapi.PackConstraint{}) {
		return nil
	}
	return &gangapi.TopologyConstraint{PackConstraint: &pack}
}

// constrain adds the constraints to a gang's spec, whose pod groups are in the order of its cliques.
// It returns the gang's annotations, which hold it back rather than let a requirement lapse.
func (l *Layout) constrain(spec *gangapi.PodGangSpec, g *Gang) map[string]string {
	t := translation{Topology: l.Observed.Topology}
	whole := l.Set.Spec.Template.TopologyConstraint
	spec.ReplicaTopologyConstraint = t.of(whole)
	if g.Base != nil {
		// A scaled gang is one replica of one group.
		whole = cmp.Or(g.Cliques[0].Group.Template.TopologyConstraint, whole)
	} else {
		spec.TopologyConstraintGroupConfigs = t.groupConfigs(g)
	}
	spec.TopologyConstraint = t.of(whole)
	for i, c := range g.Cliques {
		spec.PodGroups[i].TopologyConstraint = t.of(c.Template.TopologyConstraint)
	}

	annotations := map[string]string{}
	name := l.Set.TopologyName()
	if t.used && name != "" {
		annotations[gangapi.AnnotationTopologyName] = name
	}
	if len(t.unmet) > 0 {
		_, cause, remedy := t.lack(name, t.unmet)
		annotations[gangapi.AnnotationBlocked] = fmt.Sprintf("it requires one %s, and %s; %s", join(t.unmet), cause, remedy)
	}
	return annotations
}

// groupConfigs has one entry for each replica of a constrained group that is part of the gang.
func (t *translation) groupConfigs(g *Gang) []gangapi.TopologyConstraintGroupConfig {
	var configs []gangapi.TopologyConstraintGroupConfig
	for _, c := range g.Cliques {
		if c.Group == nil {
			continue
		}
		constraint := t.of(c.Group.Template.TopologyConstraint)
		if constraint == nil {
			continue
		}
		// The members of one replica follow each other.
		if name := api.ReplicaName(c.Group.Name, c.Copy); len(configs) == 0 || configs[len(configs)-1].Name != name {
			configs = append(configs, gangapi.TopologyConstraintGroupConfig{Name: name, TopologyConstraint: constraint})
		}
		last := &configs[len(configs)-1]
		last.PodGroupNames = append(last.PodGroupNames, c.Name)
	}
	return configs
}
