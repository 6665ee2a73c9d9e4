package playbooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/stack"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// What a user without TripleO supplies: a folder beside the template, and outputs of the stack.
const (
	ownPlaybookDir  = "playbooks"
	outputVars      = "AnsibleVars"
	outputInventory = "AnsibleInventory"
)

// plain takes the user's template and playbooks as they are. Heat's part is to compute their variables.
type plain struct{ *Job }

func (p plain) prepare(context.Context) (stack.Bundle, []stack.Environment, error) {
	p.say("Using the tarballs' own %s and %s/, without TripleO", template, ownPlaybookDir)
	templates := p.branch(templateDir)
	err := errors.Join(
		copyTree(p.scratch(overlayDir, ownPlaybookDir), p.branch(task.PlaybookDir)),
		copyTree(p.scratch(overlayDir), templates),
	)
	return stack.Bundle{Tree: os.DirFS(templates)}, nil, err
}

func (p plain) export(ctx context.Context, s stack.Stack, defaults parameters) error {
	files := task.Files{task.PlainFile: []byte("These playbooks are the user's own, and need nothing of TripleO.\n")}
	vars, err := p.mapping(ctx, s, outputVars)
	if err != nil {
		return err
	}
	if vars != nil {
		if files[task.GroupVarsFile], err = indentJSON(vars); err != nil {
			return err
		}
	}
	inventory, err := p.mapping(ctx, s, outputInventory)
	switch {
	case err != nil:
	case inventory != nil:
		files[task.InventoryFile], err = yaml.Marshal(inventory)
	case !exists(p.branch(task.InventoryFile)):
		files[task.InventoryFile], err = inventoryOf(defaults)
	}
	if err != nil {
		return err
	}
	return writeFiles(p.branch(), files)
}

// mapping returns an optional output.
func (p plain) mapping(ctx context.Context, s stack.Stack, output string) (fields parameters, err error) {
	value, err := p.Heat.Output(ctx, s, output)
	if err == nil && value != nil && json.Unmarshal(value, &fields) != nil {
		err = task.Refuse("StackInvalid", "output %s of %s must be a map", output, template)
	}
	return fields, err
}

type (
	ansibleGroup struct {
		Children map[string]ansibleGroup `json:"children,omitempty"`
		Hosts    map[string]ansibleHost  `json:"hosts,omitempty"`
	}
	ansibleHost struct {
		Address string `json:"ansible_host"`
	}
)

// inventoryOf has a group for each role under overcloud, with the hosts' addresses on the control plane's network.
func inventoryOf(defaults parameters) ([]byte, error) {
	var (
		names map[string]string
		ports map[string]struct {
			FixedIPs []struct {
				Address string `json:"ip_address"`
			} `json:"fixed_ips"`
		}
	)
	if err := errors.Join(defaults.decode("HostnameMap", &names), defaults.decode("DeployedServerPortMap", &ports)); err != nil {
		return nil, err
	}
	roles := map[string]ansibleGroup{}
	for parameter := range defaults {
		role, ok := strings.CutSuffix(parameter, "HostnameFormat")
		if !ok {
			continue
		}
		var (
			format string
			count  int
		)
		if err := errors.Join(defaults.decode(parameter, &format), defaults.decode(role+"Count", &count)); err != nil {
			return nil, err
		}
		hosts := map[string]ansibleHost{}
		for i := range count {
			name := strings.NewReplacer("%index%", strconv.Itoa(i), "%stackname%", stackName).Replace(format)
			name = cmp.Or(names[name], name)
			addresses := ports[name+"-ctlplane"].FixedIPs
			if len(addresses) == 0 {
				return nil, task.Refuse("InputInvalid", "%s is %d, but DeployedServerPortMap has no address for %s; leave both to the generator, or give the output %s",
					role+"Count", count, name, outputInventory)
			}
			hosts[name] = ansibleHost{addresses[0].Address}
		}
		roles[role] = ansibleGroup{Hosts: hosts}
	}
	data, err := yaml.Marshal(map[string]ansibleGroup{stackName: {Children: roles}})
	if err != nil {
		return nil, fmt.Errorf("write the inventory: %w", err)
	}
	return data, nil
}
