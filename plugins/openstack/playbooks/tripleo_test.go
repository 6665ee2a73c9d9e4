//go:build unix

package playbooks

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// recorder stands in for each of TripleO's programs: it writes down its call, and leaves the files that the next step reads.
const recorder = `#!/bin/sh
PATH=/usr/bin:/bin
(IFS='|'; echo "${0##*/}|$*") >>"$CALLS"
[ "$OS_AUTH_TYPE" = admin_token ] && [ "$OS_TOKEN" = ` + heatToken + ` ] && [ -n "$OS_ENDPOINT" ] && [ -z "$OS_CLOUD" ] || exit 9
for last; do :; done
case "$1" in
*/tools/*) echo 'heat_template_version: wallaby' >overcloud.yaml ;;
tripleo) echo 'parameter_defaults: {}' >"$last" ;;
*) mkdir -p overcloud/.git && touch overcloud/.git/HEAD overcloud/tripleo-ansible-inventory.yaml ;;
esac
`

// withTripleO returns the folder of the programs. The tests that use it show what is invoked, not that TripleO accepts it.
func withTripleO(t *testing.T) (b *bench, bin string) {
	b, bin = newBench(t), t.TempDir()
	b.write(bin, texts{"python3": recorder, "openstack": recorder, "ansible-playbook": recorder})
	stock := texts{
		rolesFile: "- {name: Controller, tags: [primary]}\n- name: Compute\n- name: Ceph\n", "ports/port.yaml": anyTemplate,
		"overcloud-resource-registry-puppet.yaml": "", "network/scripts/run-os-net-config.sh": "#!/bin/bash\nset -eux\nrun\n",
	}
	for _, name := range []string{"deployed-server-environment", "docker-ha", "network-isolation", "network-environment", "deployed-network-environment", "ssl/tls"} {
		stock["environments/"+name+".yaml"] = ""
	}
	b.write(filepath.Join(b.job.Share, stockDir), stock)
	b.write(b.job.Share, texts{downloadPlaybook: ""})
	b.job.HeatEnvs, b.inputs[task.InputTarballs] = []string{"ssl/tls.yaml"}, task.Files{"nics.tar": b.pack(texts{"nics/bond.j2": "bond"})}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("CALLS", filepath.Join(bin, "calls"))
	t.Setenv("OS_CLOUD", "overcloud")
	return b, bin
}

func (b *bench) calls() []string {
	data, err := os.ReadFile(os.Getenv("CALLS"))
	b.must(err)
	text := strings.NewReplacer(b.job.Share, "SHARE", b.job.Heat.URL, "HEAT").Replace(string(data))
	return strings.Split(strings.TrimSpace(regexp.MustCompile(`[^|]*/work/generate`).ReplaceAllString(text, "WORK")), "\n")
}

const expandJinja = "python3|SHARE/openstack-tripleo-heat-templates/tools/process-templates.py|-r|WORK/branch/source-templates/roles_data.yaml|-n|WORK/branch/source-templates/network_data.yaml"

func TestTripleO17(t *testing.T) {
	b, _ := withTripleO(t)
	b.inputs[task.InputCustom]["-images.yaml"] = []byte("parameter_defaults: {ContainerImagePrepare: [], Nics: " + stockHome + "/nics/bond.j2}")
	b.must(b.run())
	b.same("the calls", b.calls(), []string{
		expandJinja,
		"openstack|tripleo|container|image|prepare|-e|./-images.yaml|-e|rendered-tripleo-config.yaml|-r|roles_data.yaml|--output-env-file|tripleo-overcloud-images.yaml",
		"ansible-playbook|-i|hosts|-e|@vars.json|SHARE/ansible/tripleo-playbooks/cli-config-download.yaml",
	})
	b.same("the environments", b.environments(), []string{
		"passwords.yaml", "overcloud-resource-registry-puppet.yaml", imagesFile, "environments/deployed-server-environment.yaml", "environments/docker-ha.yaml",
		"environments/deployed-network-environment.yaml", "environments/ssl/tls.yaml", renderedFile, "-images.yaml",
	})
	b.same("the roles", b.git.Git("show", "one:source-templates/"+rolesFile), "- name: Controller\n  tags:\n    - primary")
	b.same("the playbooks' folder", strings.Fields(b.git.Git("ls-tree", "-r", "--name-only", "one:"+task.PlaybookDir)), []string{"bond.j2", "nic.j2", "nics/bond.j2", "tripleo-ansible-inventory.yaml"})
	b.same("the stock path is ours", b.sent("Nics: ./nics/bond.j2"), true)
	b.same("maps are merged", b.sent("parameter_merge_strategies"), false)
}

func TestTripleO162(t *testing.T) {
	b, _ := withTripleO(t)
	b.job.Release = api.Release162
	b.must(b.run())
	b.same("the calls", b.calls(), []string{
		expandJinja,
		"openstack|tripleo|container|image|prepare|default|--output-env-file|container-image-prepare.yaml",
		"openstack|tripleo|container|image|prepare|-e|./container-image-prepare.yaml|-e|rendered-tripleo-config.yaml|-r|roles_data.yaml|--output-env-file|tripleo-overcloud-images.yaml",
		"python3|download.py|HEAT|overcloud|cloud-admin|WORK/download",
	})
	b.same("the network's environments", b.environments()[5:7], []string{"environments/network-isolation.yaml", "environments/network-environment.yaml"})
	b.same("the script", b.git.Git("show", "one:source-templates/network/scripts/run-os-net-config.sh"), "#!/bin/bash\nset -eux\ndisable_configure_safe_defaults=true\nrun")
	b.same("maps are merged", b.sent(`HostnameMap: "merge"`), true)
}

func TestTripleOFailures(t *testing.T) {
	t.Run("all that is missing is named", func(t *testing.T) {
		b, bin := withTripleO(t)
		b.must(os.Remove(bin+"/openstack"), os.Remove(filepath.Join(b.job.Share, downloadPlaybook)), os.Symlink(b.git.Git("--exec-path")+"/git", bin+"/git"))
		t.Setenv("PATH", bin)
		b.fails("ProgramMissing", true, "lacks the program openstack, "+filepath.Join(b.job.Share, downloadPlaybook)+";")
	})
	t.Run("a program's last words", func(t *testing.T) {
		b, bin := withTripleO(t)
		b.write(bin, texts{"openstack": "#!/bin/sh\necho 1; echo 2; echo 3; printf 'denied: " + password[:5] + "'; printf " + password[5:] + " >&2; exit 4"})
		b.fails("ProgramFailed", false, "exit status 4: 2 | 3 | denied: (hidden)")
	})
	t.Run("a role without a definition", func(t *testing.T) {
		b, _ := withTripleO(t)
		b.inputs[task.InputCustom][rolesFile] = []byte("- name: Compute")
		b.fails("InputInvalid", true, "role Controller has hosts")
	})
	t.Run("a missing export", func(t *testing.T) {
		b, _ := withTripleO(t)
		delete(b.heat.outputs, "EndpointMap")
		b.fails("StackInvalid", true, "no output EndpointMap")
	})
}
