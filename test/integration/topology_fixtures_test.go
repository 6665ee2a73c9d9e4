package integration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

const (
	blockLabel = "test.example/block"
	rackLabel  = "test.example/rack"
)

// addRacks makes a node for each word, which is BLOCK/RACK. An empty part leaves the label out.
func (w *world) addRacks(places string) []string {
	w.Helper()
	words := strings.Fields(places)
	return w.addNodes(len(words), func(node *corev1.Node) {
		block, rack, _ := strings.Cut(words[0], "/")
		words = words[1:]
		for key, value := range map[string]string{blockLabel: block, rackLabel: rack} {
			if value != "" {
				node.Labels[key] = value
			}
		}
	})
}

func newBinding(name string, levels ...topologyapi.Level) *topologyapi.ClusterTopologyBinding {
	return &topologyapi.ClusterTopologyBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: topologyapi.ClusterTopologyBindingSpec{Levels: levels}}
}

// addBinding makes the topology that has the name of the test's namespace.
func (w *world) addBinding() *topologyapi.ClusterTopologyBinding {
	w.Helper()
	binding := newBinding(w.ns,
		topologyapi.Level{Domain: "block", Key: blockLabel}, topologyapi.Level{Domain: "rack", Key: rackLabel}, topologyapi.Level{Domain: "host", Key: corev1.LabelHostname})
	w.must(w.Client.Create(w.Context(), binding))
	w.forgetBinding(w.ns)
	return binding
}

// forgetBinding deletes a topology when the test ends, since it is in no namespace.
func (w *world) forgetBinding(name string) {
	w.Cleanup(func() { w.must(client.IgnoreNotFound(w.Client.Delete(context.Background(), newBinding(name)))) })
}

func (w *world) requires(domain api.Domain) *api.TopologyConstraint {
	if domain == "" {
		return nil
	}
	return &api.TopologyConstraint{TopologyName: w.ns, Pack: &api.Pack{Required: domain}}
}

// domainsOf lists the values of a label on the nodes of a job's bound pods whose hostnames have the prefix.
func (w *world) domainsOf(job, prefix, key string) []string {
	w.Helper()
	var nodes corev1.NodeList
	w.must(w.Client.List(w.Context(), &nodes, client.MatchingLabels{labelWorld: w.ns}))
	values := map[string]bool{}
	for hostname, pod := range w.pods(job) {
		for _, node := range nodes.Items {
			if strings.HasPrefix(hostname, prefix) && node.Name == pod.Spec.NodeName {
				values[node.Labels[key]] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(values))
}

// packed checks that the pods of the job "s" that have each prefix share one value of a label.
func (w *world) packed(key string, prefixes ...string) {
	w.Helper()
	for _, prefix := range prefixes {
		if domains := w.domainsOf("s", prefix, key); len(domains) != 1 || domains[0] == "" {
			w.Errorf("the pods %s* are in %q of %s, want one domain", prefix, domains, key)
		}
	}
}

// landed checks in which domain the pods of the job "s" that have a prefix are.
func (w *world) landed(prefix, key, domain string) {
	w.Helper()
	w.must(same(fmt.Sprintf("the %s of the pods %s*", key, prefix), w.domainsOf("s", prefix, key), []string{domain}))
}
