package restore

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
	"github.com/kubectl-grove/grove/plugins/backup/object"
	"github.com/kubectl-grove/grove/plugins/backup/pick"
)

func TestACloudThatLacksAPartStaysPaused(t *testing.T) {
	const planes, configs = "openstackcontrolplanes.osp-director.openstack.org", "openstacknetconfigs.osp-director.openstack.org"
	filter, err := pick.New(object.Selection{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := NewPlan(&archive.Contents{Summary: &archive.Summary{}, Entries: []*archive.Entry{
		entry("a", planes, "broken"), entry("a", configs, "its-nets"), entry("a", object.Secrets, "passwords", "broken"),
		entry("b", planes, "whole"), entry("b", object.Secrets, "unrelated"),
	}}, filter, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range plan.steps {
		if s.Action, s.paused = Created, s.Resource == planes || s.Resource == configs; s.Resource == object.Secrets {
			s.Action = Failed
		}
	}
	(&run{Plan: plan}).holdBrokenClouds()
	got := map[string]Action{}
	for _, s := range plan.steps {
		if s.paused {
			got[s.Name] = s.Action
		}
	}
	if diff := cmp.Diff(map[string]Action{"broken": Failed, "its-nets": Failed, "whole": Created}, got); diff != "" {
		t.Error(diff)
	}
}
