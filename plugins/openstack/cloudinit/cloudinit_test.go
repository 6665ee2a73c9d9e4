package cloudinit

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func links() (v4, v6 Link) {
	v4 = Link{Interface: "eno1", Address: "192.0.2.9/25", DNSServers: []string{"192.0.2.53"}, DNSSearch: []string{"cloud.example"}}
	v4.Gateway, v4.Routes = "192.0.2.1", []api.Route{{Destination: "10.1.2.3/8", Nexthop: "192.0.2.2"}}
	v6 = Link{Interface: "eno1", Address: "2001:db8::9/64"}
	v6.Gateway = "2001:db8::1"
	return v4, v6
}

func TestUsersTextStaysText(t *testing.T) {
	jinja := regexp.MustCompile(`\{[{%#]`)
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.String().Draw(t, "text") + rapid.SampledFrom([]string{"{{ 7*7 }}", "{% raw", "{#", "\nruncmd: [x]", `"\`}).Draw(t, "trap")
		data := VMUserData("cloud.example", Login{AuthorizedKeys: "\ufeff# note\r\nssh-rsa A {{a}}\r\n\r\nssh-rsa B\n", RootPassword: password + "\n"}, false)
		var got map[string]any
		if err := yaml.Unmarshal(data, &got); err != nil || len(jinja.FindAll(data, -1)) != 1 {
			t.Fatalf("error %v, or more for Jinja than the host's name, in:\n%s", err, data)
		}
		if diff := cmp.Diff(map[string]any{"fqdn": "{{ v1.local_hostname }}.cloud.example", "users": []any{
			map[string]any{"name": "cloud-admin", "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL", "ssh_authorized_keys": []any{"ssh-rsa A {{a}}", "ssh-rsa B"}},
			map[string]any{"name": "root", "lock_passwd": false, "plain_text_passwd": password},
		}}, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestMetalNetworkData(t *testing.T) {
	v4, v6 := links()
	for _, tc := range []struct {
		link Link
		want string
	}{
		{v4, `"networks":[{"id":"eno1","link":"eno1","type":"ipv4","ip_address":"192.0.2.9","netmask":"255.255.255.128","gateway":"192.0.2.1",` +
			`"routes":[{"network":"10.0.0.0","netmask":"255.0.0.0","gateway":"192.0.2.2"}]}],"services":[{"type":"dns-nameserver","address":["192.0.2.53"],"search":["cloud.example"]}]`},
		{v6, `"networks":[{"id":"eno1","link":"eno1","type":"ipv6","ip_address":"2001:db8::9","netmask":"ffff:ffff:ffff:ffff::","gateway":"2001:db8::1"}],"services":[]`},
	} {
		data, err := MetalNetworkData(tc.link)
		if want := `{"links":[{"name":"eno1","id":"eno1","type":"vif"}],` + tc.want + "}"; err != nil || !json.Valid(data) || strings.Join(strings.Fields(string(data)), "") != want {
			t.Errorf("got %s and %v, want %s", data, err, want)
		}
	}
}

func TestCloudInitAcceptsIt(t *testing.T) {
	if _, err := exec.LookPath("cloud-init"); err != nil {
		t.Skip("cloud-init is not on the PATH, so its schema is not checked")
	}
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	schema := func(args ...string) (string, error) {
		output, err := exec.CommandContext(t.Context(), "cloud-init", append([]string{"schema"}, args...)...).CombinedOutput()
		return string(output), err
	}
	help, _ := schema("--help")
	login := Login{AuthorizedKeys: "ssh-rsa AAAA someone\n", RootPassword: "a: {{ b }} \"é\""}
	template := VMUserData("cloud.example", login, true)
	// What the machine's cloud-init makes of the template. Older versions of the command cannot do that step.
	_, rendered, _ := strings.Cut(strings.Replace(string(template), "{{ v1.local_hostname }}", "db-0", 1), "\n")
	checks := map[string][]string{
		"bare metal":  {"-c", write("metal", MetalUserData("compute-0.cloud.example", login))},
		"no password": {"-c", write("plain", MetalUserData("compute-0.cloud.example", Login{AuthorizedKeys: "ssh-rsa AAAA"}))},
		"a VM":        {"-c", write("vm", []byte(rendered))},
	}
	if strings.Contains(help, "--instance-data") {
		checks["a VM's template"] = []string{"-c", write("template", template), "-i", write("instance.json", []byte(`{"v1": {"local_hostname": "db-0"}}`))}
	}
	v4, v6 := links()
	for family, link := range map[string]Link{"IPv4": v4, "IPv6": v6} {
		if data, err := VMNetworkData(link); err != nil {
			t.Fatal(err)
		} else if strings.Contains(help, "network-config") {
			checks["a VM on "+family] = []string{"-t", "network-config", "-c", write(family, data)}
		}
	}
	for name, args := range checks {
		t.Run(name, func(t *testing.T) {
			if output, err := schema(args...); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
	if output, err := schema("-c", write("bad", []byte("#cloud-config\nusers: 7\n"))); err == nil {
		t.Errorf("a bad file passes too: %s", output)
	}
}
