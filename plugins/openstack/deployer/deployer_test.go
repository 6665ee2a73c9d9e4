package deployer

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPlayArguments(t *testing.T) {
	const always = "--skip-tags=opendev-validation"
	for want, spec := range map[string]api.DeploySpec{
		" /v/deploy_steps_playbook.yaml":           {},
		" /v/update_steps_playbook.yaml":           {Mode: api.ModeUpdate},
		" /v/external_update_steps_playbook.yaml":  {Mode: api.ModeExternalUpdate},
		" /v/external_upgrade_steps_playbook.yaml": {Mode: api.ModeExternalUpgrade},
		" /v/upgrade_steps_playbook.yaml /v/deploy_steps_playbook.yaml /v/post_upgrade_steps_playbook.yaml": {Mode: api.ModeUpgrade},
		",-e --tags=-v,b /v/--version /v/x.yaml": {
			Mode: api.ModeUpgrade, AdvancedSettings: api.AnsibleSettings{Playbooks: []string{"--version", "./x.yaml"}, Tags: []string{"-v", "b"}, SkipTags: []string{"-e"}},
		},
	} {
		if got := strings.Join(playArguments(&spec, "/v"), " "); got != always+want {
			t.Errorf("got %s, want %s", got, always+want)
		}
	}
}

func TestStackAction(t *testing.T) {
	fresh, down := answer{Overcloud: true}, answer{Overcloud: true, Unreachable: true}
	deployed := answer{Overcloud: true, Output: "Welcome\r\ngrove-deployed\r\n"}
	for name, tc := range map[string]struct {
		hosts answers
		want  string
	}{
		"new hosts":                     {answers{fresh, down}, "CREATE"},
		"one host is enough":            {answers{fresh, down, deployed}, "UPDATE"},
		"the undercloud does not count": {answers{{Output: deployed.Output}, fresh}, "CREATE"},
		"silence is no answer":          {answers{{}, down}, ""},
	} {
		if got, err := tc.hosts.stackAction(); got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, tc.want)
		}
	}
}

func TestIdentifyStaysInThePlaybooks(t *testing.T) {
	const placeholder = "OSP_DIRECTOR_OPERATOR_DEPLOY_IDENTIFIER"
	c := &checkout{dir: folder(t, map[string]string{"tripleo-ansible/a/b.yaml": placeholder + " " + placeholder, "source": placeholder})}
	if err := os.Symlink("../source", c.path("tripleo-ansible/link")); err != nil {
		t.Fatal(err)
	}
	if err := c.identify("deploy_1"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"tripleo-ansible/a/b.yaml": "deploy_1 deploy_1", "source": placeholder} {
		if got, err := os.ReadFile(c.path(name)); string(got) != want {
			t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestTripleOIsSelectedOnlyWhereItIsAndIsWanted(t *testing.T) {
	with, without := folder(t, map[string]string{"usr/share/ansible/plugins/callback/tripleo_dense.py": ""}), t.TempDir()
	theirs, plain := &checkout{dir: t.TempDir()}, &checkout{dir: folder(t, map[string]string{task.PlainFile: ""})}
	selected := func(system string, source *checkout) bool {
		return slices.Contains((&Deployer{System: system}).tripleOSettings(source), "ANSIBLE_STDOUT_CALLBACK=tripleo_dense")
	}
	if got := fmt.Sprint(selected(with, theirs), selected(with, plain), selected(without, theirs)); got != "true false false" {
		t.Errorf("got %s", got)
	}
}

func TestExports(t *testing.T) {
	source := &checkout{dir: folder(t, map[string]string{
		task.CephUserFile: `{"ceph_client_user": "edge"}`,
		"tripleo-ansible/cephadm/ceph_client.yml": `{tripleo_ceph_client_cluster: central, tripleo_ceph_client_fsid: f-1, external_cluster_mon_ips: "10.0.0.1,10.0.0.2",
  keys: [{name: client.admin, key: A}, {name: client.edge, key: E}]}`,
	})}
	ceph, err := (&Deployer{}).cephCluster(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	got, err := exports(`parameter_defaults: {GlobalConfigExtraMapData: {password: "0123"}}`, []byte("\ufeff{\"ovn_dbs_vip\": \"10.0.0.9\",\r\n\"serial\": 9007199254740993}"), ceph)
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for name, data := range got {
		texts[name] = string(data)
	}
	const head, tail = "parameter_defaults:\n  AllNodesExtraMapData:\n    ovn_dbs_vip: 10.0.0.9\n", "  GlobalConfigExtraMapData:\n    password: \"0123\"\n"
	if diff := cmp.Diff(map[string]string{
		"ctlplane-export.yaml": head + "    serial: 9007199254740993\n" + tail, "ctlplane-export-filtered.yaml": head + tail,
		"ceph-export.yaml": `parameter_defaults:
  CephExternalMultiConfig:
  - ceph_conf_overrides:
      client:
        keyring: /etc/ceph/central.client.edge.keyring
    cluster: central
    dashboard_enabled: false
    external_cluster_mon_ips: 10.0.0.1,10.0.0.2
    fsid: f-1
    keys:
    - key: E
      name: client.edge
parameter_merge_strategies:
  CephExternalMultiConfig: merge
`,
	}, texts); diff != "" {
		t.Error(diff)
	}
}

func TestExportsOfNothingAndOfNonsense(t *testing.T) {
	if got, err := exports("", nil, nil); err != nil || string(got["ceph-export.yaml"]) != "parameter_defaults: {}\n" {
		t.Errorf("got %q and %v", got, err)
	}
	_, ofVersion := exports("parameter_defaults: *hunter2", nil, nil)
	_, ofVars := exports("", []byte(`["hunter2"]`), nil)
	_, ofCeph := fromCephadm([]byte(`{tripleo_ceph_client_cluster: c, tripleo_ceph_client_fsid: f, keys: [{name: client.admin, key: hunter2}]}`), "openstack")
	for _, err := range []error{ofVersion, ofVars, ofCeph} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error without the input, got %v", err)
		}
	}
}

func TestCloudsFileReachesTheClient(t *testing.T) {
	d := &Deployer{System: t.TempDir(), Home: folder(t, map[string]string{".config/openstack/clouds.yaml": "old"})}
	for _, want := range []string{"old", "new"} {
		err := d.keepClouds(t.Context())
		if got, _ := os.ReadFile(filepath.Join(d.Home, ".config/openstack/clouds.yaml")); err != nil || string(got) != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
		d.System = folder(t, map[string]string{"etc/openstack/clouds.yaml": "new"})
	}
}

func TestLogHidesAPasswordHoweverItIsCut(t *testing.T) {
	const text, want = "a\nis hunter2 b\nhunter2", "a\nis * b\n*"
	for cut := range len(text) {
		var out strings.Builder
		log := &maskedLog{out: &out, mask: strings.NewReplacer("hunter2", "*")}
		for _, part := range []string{text[:cut], text[cut:]} {
			if _, err := io.WriteString(log, part); err != nil {
				t.Fatal(err)
			}
		}
		live := out.String()
		if log.flush(); out.String() != want || live != strings.TrimSuffix(want, "*") {
			t.Errorf("cut at %d: got %q, and %q before the end", cut, out.String(), live)
		}
	}
}
