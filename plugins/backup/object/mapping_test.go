package object

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMappingFollowsReferences(t *testing.T) {
	m := Mapping{Namespaces: map[string]string{"team": "copy", "a": "b", "b": "a"}}
	for _, text := range []string{
		"networkpolicies.networking.k8s.io NetworkPolicy {spec: {ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS, tier: team}}}]}]}}",
		"networkpolicies.networking.k8s.io NetworkPolicy {spec: {egress: [{to: [{namespaceSelector: {matchExpressions: [{key: name, values: [other, NS]}]}, podSelector: {matchLabels: {name: team}}}]}]}}",
		"pods Pod {spec: {affinity: {podAffinity: {terms: [{topologyKey: k, namespaces: [NS]}]}}, containers: [{args: ['--db=db.NS.svc.cluster.local', db.team.svcs, db.team.svc-a]}]}}",
		"httproutes.gateway.networking.k8s.io HTTPRoute {spec: {parentRefs: [{name: g, namespace: NS}], vault: {namespace: team}}}",
		"configmaps ConfigMap {metadata: {annotations: {meta.helm.sh/release-namespace: NS}}, data: {url: 'http://db.NS.svc:80', name: team}}",
	} {
		item := parse(t, strings.ReplaceAll(text, "NS", "team"))
		apply(t, m, item)
		want := parse(t, strings.ReplaceAll(text, "NS", "copy"))
		want.SetNamespace("copy")
		if diff := cmp.Diff(want.Object, item.Object); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}

	swapped := parse(t, "secrets Secret {data: {url: "+stored("x.a.svc,y.b.svc", true)+"}}")
	apply(t, m, swapped)
	if got := plain(text(at(swapped.Object, "data"), "url"), true); got != "x.b.svc,y.a.svc" {
		t.Errorf("a Secret's value: got %q", got)
	}
}

func TestACopiedReleaseListsOnlyItsOwnObjects(t *testing.T) {
	m := Mapping{Namespaces: map[string]string{"team": "copy"}, Types: []*Type{
		{Resource: ConfigMaps, Kind: "ConfigMap", Namespaced: true}, {Group: "rbac.authorization.k8s.io", Resource: "clusterroles", Kind: "ClusterRole"},
	}}
	const role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: op}}"
	record, err := encodeRelease(fields{
		"name": "op", "namespace": "team", "version": int64(3),
		"manifest": "---\n# Source: empty.yaml\n---\n" + role + `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: stated, namespace: team}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: implied}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: elsewhere, namespace: kube-system}}
`,
		"hooks": []any{fields{"manifest": role}, fields{"manifest": "{apiVersion: batch/v1, kind: Job, metadata: {name: hook, namespace: team}}"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	const secret = "secrets Secret {metadata: {labels: {owner: helm}}, data: {release: %s}}"
	item := parse(t, fmt.Sprintf(secret, stored(record, true)))
	apply(t, m, item)
	got, err := decodeRelease(plain(text(at(item.Object, "data"), "release"), true))
	if err != nil {
		t.Fatal(err)
	}
	want := fields{
		"name": "op", "namespace": "copy", "version": int64(3),
		"manifest": "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: stated\n  namespace: copy\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: implied\n",
		"hooks":    []any{fields{"manifest": "---\napiVersion: batch/v1\nkind: Job\nmetadata:\n  name: hook\n  namespace: copy\n"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if err := m.Apply(parse(t, fmt.Sprintf(secret, stored("no release", true)))); err == nil {
		t.Error("a record that cannot be read was copied")
	}
}
