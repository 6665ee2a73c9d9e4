package render

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// RolesFile describes TripleO's roles. A user may bring one.
const RolesFile = "roles_data.yaml"

// fencedCount is the size of a Pacemaker cluster that gets fencing.
const fencedCount = 3

type fenceDevice struct {
	Agent  string      `yaml:"agent"`
	MAC    string      `yaml:"host_mac"`
	Params fenceParams `yaml:"params"`
}

type fenceParams struct {
	Machine      string `yaml:"plug"`
	Namespace    string `yaml:"namespace"`
	APIVersion   string `yaml:"apiversion"`
	Kubeconfig   string `yaml:"kubeconfig"`
	PowerTimeout int    `yaml:"power_timeout"`
}

// PacemakerRoles lists the roles that run Pacemaker: TripleO's own, and those of a RolesFile, which may be empty.
func PacemakerRoles(rolesFile []byte) ([]string, error) {
	names := []string{
		"CellController", "Controller", "ControllerAllNovaStandalone", "ControllerNoCeph", "ControllerNovaStandalone", "ControllerOpenstack",
		"ControllerSriov", "ControllerStorageDashboard", "ControllerStorageNfs", "Database", "Messaging", "Standalone", "Telemetry",
	}
	var roles []struct {
		Name     string   `yaml:"name"`
		Services []string `yaml:"ServicesDefault"`
	}
	if err := yaml.Unmarshal(rolesFile, &roles); err != nil {
		return nil, refuse("RolesUnreadable", "%s is not a list of roles: %v", RolesFile, err)
	}
	for _, role := range roles {
		if slices.Contains(role.Services, "OS::TripleO::Services::Pacemaker") {
			names = append(names, role.Name)
		}
	}
	return names, nil
}

// ToFence lists the machines of each set that has exactly three and runs Pacemaker. An override does not split a set.
func (c *Cloud) ToFence(pacemaker []string) []string {
	sets, clustered := map[string][]string{}, map[string]bool{}
	for _, role := range c.virtual() {
		for _, host := range role.Hosts {
			sets[host.Origin] = append(sets[host.Origin], host.Name)
			clustered[host.Origin] = clustered[host.Origin] || slices.Contains(pacemaker, role.Name) || slices.Contains(pacemaker, host.Origin)
		}
	}
	var machines []string
	for set, hosts := range sets {
		if clustered[set] && len(hosts) == fencedCount {
			machines = append(machines, hosts...)
		}
	}
	slices.Sort(machines)
	return machines
}

func (c *Cloud) fencing() environment {
	env := environment{Parameters: map[string]any{"EnableFencing": len(c.Fences) > 0}}
	if len(c.Fences) == 0 {
		return env
	}
	var devices []fenceDevice
	for _, fence := range c.Fences {
		devices = append(devices, fenceDevice{"fence_kubevirt", fence.MAC, fenceParams{
			Machine: fence.Machine, Namespace: fence.Namespace, APIVersion: "kubevirt.io/v1", PowerTimeout: 30,
			Kubeconfig: "/root/kubeconfig", // where the machines' cloud-init puts it
		}})
	}
	env.Parameters["FencingConfig"] = map[string]map[string][]fenceDevice{"devices": {"level1": devices}}
	// The user's environments may add devices for bare metal.
	env.Merge = map[string]string{"FencingConfig": "deep_merge"}
	return env
}
