package engine

import (
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

func TestInvokeSendsNothingInADryRun(t *testing.T) {
	for dryRun, want := range map[bool][]string{true: nil, false: {"PUT /apis/actions.example/v1/namespaces/ns/machines/m/start"}} {
		var requests []string
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			requests = append(requests, r.Method+" "+r.URL.Path)
		}))
		var changes []Change
		e, _ := newEngine(dryRun)
		e.opts.OnChange = func(change Change) { changes = append(changes, change) }
		invoke := e.invoker(discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL}).RESTClient())
		err := invoke(As(t.Context(), "started"), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "m"}},
			schema.GroupVersionResource{Group: "actions.example", Version: "v1", Resource: "machines"}, "start")
		server.Close()
		expect(t, nil, err)
		expect(t, want, requests)
		expect(t, []Change{{Kind: "pod", Namespace: "ns", Name: "m", Action: "started"}}, changes)
	}
}
