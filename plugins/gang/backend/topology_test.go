package backend

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

func newBinding(refs ...topologyapi.SchedulerTopologyBinding) *topologyapi.ClusterTopologyBinding {
	return &topologyapi.ClusterTopologyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "net", UID: "uid", Generation: 2},
		Spec: topologyapi.ClusterTopologyBindingSpec{
			Levels: []topologyapi.Level{{Domain: "block", Key: "net/block"}, {Domain: "rack", Key: "net/rack"}}, SchedulerTopologyBindings: refs,
		},
	}
}

func kaiStatus(inSync bool) *topologyapi.SchedulerTopologyStatus {
	status := &topologyapi.SchedulerTopologyStatus{InSync: inSync}
	status.SchedulerName = kaiScheduler
	if !inSync {
		status.Message = "it differs"
	}
	return status
}

func TestKAITopology(t *testing.T) {
	binding := newBinding()
	topology := newKAITopology(binding)
	checkSpec(t, topology, `{levels: [{nodeLabel: net/block}, {nodeLabel: net/rack}]}`)
	if topology.GetName() != "net" || !metav1.IsControlledBy(topology, binding) {
		t.Errorf("got the metadata %v", topology.Object["metadata"])
	}
}

func TestBindingStatus(t *testing.T) {
	tests := map[string]struct {
		named   string
		ofKAI   *topologyapi.SchedulerTopologyStatus
		want    string
		entries int
	}{
		"nothing to report":              {"", nil, "", 0},
		"in step":                        {"", kaiStatus(true), "False/InSync", 1},
		"drifted":                        {kaiScheduler, kaiStatus(false), "True/Drift", 1},
		"KAI is named and absent":        {kaiScheduler, nil, "Unknown/TopologyNotFound", 1},
		"a scheduler without a topology": {"volcano", kaiStatus(true), "Unknown/TopologyNotFound", 2},
		"drift outweighs that":           {"volcano", kaiStatus(false), "True/Drift", 2},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			binding := newBinding()
			if tc.named != "" {
				binding = newBinding(topologyapi.SchedulerTopologyBinding{SchedulerName: tc.named})
			}
			binding.Status.Conditions = []metav1.Condition{{Type: topologyapi.ConditionDrift, Reason: "Earlier"}}
			status := bindingStatus(binding, tc.ofKAI, time.Now())
			var got string
			for _, c := range status.Conditions {
				got += string(c.Status) + "/" + c.Reason
			}
			if got != tc.want || len(status.SchedulerTopologyStatuses) != tc.entries || status.ObservedGeneration != 2 {
				t.Errorf("got %+v, want %q and %d entries", status, tc.want, tc.entries)
			}
		})
	}
}
