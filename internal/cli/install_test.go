package cli

import (
	"strings"
	"testing"
)

func TestGuardDowngrade(t *testing.T) {
	tests := map[string]struct {
		own, installed string
		allowed        bool
		want           string
	}{
		"a first installation":       {own: "v1.2.0"},
		"the same release":           {own: "v0.0.0-dev", installed: "v0.0.0-dev"},
		"an upgrade":                 {own: "v1.10.0", installed: "v1.9.0"},
		"a release after its trial":  {own: "v1.2.0", installed: "v1.2.0-rc.1"},
		"commits after a tag":        {own: "v1.2.0-10-g0a1b2c3", installed: "v1.2.0 v1.2.0-9-gffffff0"},
		"a tag after later commits":  {own: "v1.2.0", installed: "v1.2.0-3-g0a1b2c3", want: "error: the cluster has Grove v1.2.0-3"},
		"a downgrade":                {own: "v1.9.0", installed: "v1.10.0", want: "error: the cluster has Grove v1.10.0"},
		"one newer CRD among others": {own: "v1.9.0", installed: "v0.0.0-dev v1.9.0 v2.0.0", want: "error: the cluster has Grove v2.0.0"},
		"an allowed downgrade":       {own: "v1.9.0", installed: "v1.10.0", allowed: true, want: "downgrading Grove from v1.10.0 to v1.9.0"},
		"a build without a tag":      {own: "v0.0.0-dev", installed: "v1.0.0", want: "cannot tell"},
		"no version at all":          {own: "v1.0.0", installed: "nightly", want: "cannot tell"},
	}
	for name, tc := range tests {
		got, err := guardDowngrade(tc.own, strings.Split(tc.installed, " "), tc.allowed)
		if err != nil {
			got = "error: " + err.Error()
		}
		if !strings.HasPrefix(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
