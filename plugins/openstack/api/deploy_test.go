package api

import (
	"strings"
	"testing"
)

func TestValidateDeploy(t *testing.T) {
	for field, edit := range map[string]func(*OpenStackDeploy){
		"": func(d *OpenStackDeploy) {
			d.Spec.AdvancedSettings = AnsibleSettings{Playbooks: []string{"./a/b.yaml"}, Limit: "Compute:!compute-0", Tags: []string{"a b"}}
		},
		"metadata.name":   func(d *OpenStackDeploy) { d.Name += "n" },
		"configGenerator": func(d *OpenStackDeploy) { d.Spec.ConfigGenerator = "" },
		"configVersion":   func(d *OpenStackDeploy) { d.Spec.ConfigVersion = "a,b" },
		"mode":            func(d *OpenStackDeploy) { d.Spec.Mode = "Deploy" },
		"playbook[0]":     func(d *OpenStackDeploy) { d.Spec.AdvancedSettings.Playbooks = []string{"/etc/a.yaml"} },
		"playbook[1]":     func(d *OpenStackDeploy) { d.Spec.AdvancedSettings.Playbooks = []string{"a.yaml", "a/../../b.yaml"} },
		"limit":           func(d *OpenStackDeploy) { d.Spec.AdvancedSettings.Limit = " , " },
		"tags[0]":         func(d *OpenStackDeploy) { d.Spec.AdvancedSettings.Tags = []string{""} },
		"skipTags[0]":     func(d *OpenStackDeploy) { d.Spec.AdvancedSettings.SkipTags = []string{"a\x00"} },
	} {
		d := &OpenStackDeploy{Spec: DeploySpec{ConfigGenerator: "default"}}
		d.Name = strings.Repeat("n", 46)
		edit(d)
		if errs := Validate(d); len(errs) != min(len(field), 1) || (field != "" && !strings.HasSuffix(errs[0].Field, field)) {
			t.Errorf("want just an error of %q, got %v", field, errs)
		}
	}
}
