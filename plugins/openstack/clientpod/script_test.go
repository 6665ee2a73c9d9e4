//go:build unix

package clientpod

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheInitContainersScript(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"in/ssh/identity": "private", "in/ssh/config": "settings", "in/ca/our ca.crt": "our authority", "in/hosts/hosts": "kept",
		"in/inventory/inventory.json": `{"overcloud":{}}`, "home/.keep": "", "kolla/.keep": "",
		"in/idm/IdMServer": "ipa.example", "in/idm/IdMRealm": "$(touch ran)", "in/idm/IdMAdminUser": "admin", "in/idm/IdMAdminPassword": "hunter2",
		// It stands for sudo, and so for the programs that need root.
		"bin/sudo": "#!/bin/sh\necho \"$*\" >>\"$HOME/arguments\"\nif [ \"$2\" = tar ]; then echo archive; else cat >\"$HOME/input\"; fi\n",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	shell := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "/bin/sh", append([]string{"-c"}, args...)...)
		cmd.Dir = dir + "/home"
		cmd.Env = []string{"PATH=" + dir + "/bin:/usr/bin:/bin", "HOME=" + cmd.Dir, "GROVE_INPUTS=" + dir + "/in", "GROVE_KOLLA_SRC=" + dir + "/kolla", "FQDN=tools.cloud.example"}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return strings.TrimSpace(string(output))
	}
	// A pod's second start finds what the first has left.
	shell(script, scriptName, "prepare")
	shell(script, scriptName, "prepare")
	for command, want := range map[string]string{
		"cat .ssh/id_rsa; ls -l .ssh/id_rsa | cut -c -10": "private-rw-------",
		"tail -n 1 .ca-bundle.pem":                        "our authority",
		"./ctlplane-ansible-inventory --list":             `{"overcloud":{}}`,
		"cat ../in/hosts/hosts input ../kolla/idm.tar":    "kepthunter2archive",
		"grep ipa-client arguments": "-n ipa-client-install --unattended --no-ntp --force-join --hostname tools.cloud.example --domain cloud.example " +
			"--server ipa.example --realm $(touch ran) --principal admin",
	} {
		if got := shell(command); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
