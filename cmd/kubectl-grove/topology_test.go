package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStatedLevelsNeedNoCluster(t *testing.T) {
	s := newShell(t)
	got := s.output("", strings.Fields("topology create net --level block=example.com/block --level rack=example.com/rack --dry-run=client -o yaml")...)
	const want = `apiVersion: grove.io/v1alpha1
kind: ClusterTopologyBinding
metadata:
  name: net
spec:
  levels:
  - domain: block
    key: example.com/block
  - domain: rack
    key: example.com/rack
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("manifest (-want +got):\n%s", diff)
	}
}

func TestPackWithANamedTopologyNeedsNoCluster(t *testing.T) {
	s := newShell(t)
	got := s.output("", strings.Fields("job create a --image registry.example/app:1 --pack rack --topology net --dry-run=client -o jsonpath={.spec.template.topologyConstraint}")...)
	s.says(got, `{"pack":{"required":"rack"},"topologyName":"net"}`)
}
