package deployer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// fields is a mapping whose values pass through unread.
type fields = map[string]json.RawMessage

// environment is a file for Heat.
type environment[T any] struct {
	Defaults   map[string]T      `json:"parameter_defaults"`
	Strategies map[string]string `json:"parameter_merge_strategies,omitempty"`
}

// export fills in the Secret from which another stack learns of this one. Ceph may be nil.
func (d *Deployer) export(ctx context.Context, source *checkout, ceph json.RawMessage) error {
	groupVars, err := os.ReadFile(source.path(task.GroupVarsFile))
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	files, err := exports(source.exports, groupVars, ceph)
	if err != nil {
		return err
	}
	deploy := api.OpenStackDeploy{}
	deploy.Name = d.Name
	return edit(ctx, d, &corev1.Secret{}, deploy.ExportsName(), func(secret *corev1.Secret) { secret.Data = files })
}

// exports quotes no input in its errors, since all hold passwords.
func exports(ofVersion string, groupVars []byte, ceph json.RawMessage) (task.Files, error) {
	var base environment[json.RawMessage]
	if yaml.Unmarshal([]byte(ofVersion), &base) != nil {
		return nil, errors.New("the ConfigVersion's ctlplaneExports is not a Heat environment")
	}
	all := fields{}
	if text := task.Text(groupVars); len(text) > 0 && json.Unmarshal(text, &all) != nil {
		return nil, fmt.Errorf("%s is not a JSON object", task.GroupVarsFile)
	}
	// An edge site needs only these.
	few := maps.Clone(all)
	maps.DeleteFunc(few, func(key string, _ json.RawMessage) bool {
		return !slices.Contains([]string{
			"oslo_messaging_notify_short_bootstrap_node_name", "oslo_messaging_notify_node_names", "oslo_messaging_rpc_node_names",
			"memcached_node_ips", "ovn_dbs_vip", "redis_vip",
		}, key)
	})

	controlPlane := func(nodes fields) environment[any] {
		env := environment[any]{Defaults: map[string]any{}, Strategies: base.Strategies}
		for key, value := range base.Defaults {
			env.Defaults[key] = value
		}
		env.Defaults["AllNodesExtraMapData"] = nodes
		return env
	}
	storage := environment[any]{Defaults: map[string]any{}}
	if ceph != nil {
		const parameter = "CephExternalMultiConfig"
		storage.Defaults[parameter], storage.Strategies = []json.RawMessage{ceph}, map[string]string{parameter: "merge"}
	}

	files := task.Files{}
	for name, env := range map[string]environment[any]{
		"ctlplane-export.yaml": controlPlane(all), "ctlplane-export-filtered.yaml": controlPlane(few), "ceph-export.yaml": storage,
	} {
		text, err := yaml.Marshal(env)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", name, err)
		}
		files[name] = text
	}
	return files, nil
}

// askTripleO prints what tripleoclient makes of ceph-ansible's files. Its values are arguments, not text of the program.
const askTripleO = `import json, sys, tripleoclient.export as e; json.dump(e.export_ceph(*sys.argv[1:]), sys.stdout)`

// cephCluster describes the Ceph cluster that the playbooks have deployed. It returns nothing if there is none.
func (d *Deployer) cephCluster(ctx context.Context, source *checkout) (json.RawMessage, error) {
	var user struct {
		Name string `json:"ceph_client_user"`
	}
	if data, err := os.ReadFile(source.path(task.CephUserFile)); err == nil && json.Unmarshal(task.Text(data), &user) != nil {
		return nil, fmt.Errorf("%s is not a JSON object", task.CephUserFile)
	}
	name := cmp.Or(user.Name, "openstack")
	switch {
	case exists(source.path(task.PlaybookDir, "cephadm")):
		data, err := d.readAsRoot(ctx, source.path(task.PlaybookDir, "cephadm/ceph_client.yml"))
		if err != nil {
			return nil, err
		}
		return fromCephadm(data, name)
	case exists(source.path(task.PlaybookDir, "ceph-ansible")):
		data, err := d.output(ctx, "sudo", "-n", "python3", "-c", askTripleO, task.PlaybookDir, name, source.dir)
		if err == nil && !json.Valid(data) {
			return nil, errors.New("tripleoclient printed something other than JSON")
		}
		return data, err
	}
	return nil, nil
}

func fromCephadm(file []byte, user string) (json.RawMessage, error) {
	var found struct {
		Monitors json.RawMessage `json:"external_cluster_mon_ips"`
		Cluster  string          `json:"tripleo_ceph_client_cluster"`
		FSID     string          `json:"tripleo_ceph_client_fsid"`
		Keys     []fields        `json:"keys"`
	}
	if yaml.Unmarshal(file, &found) != nil || found.Cluster == "" || found.FSID == "" {
		return nil, errors.New("cephadm/ceph_client.yml does not describe a cluster")
	}
	client := "client." + user
	// The others include the administrator's.
	keys := slices.DeleteFunc(found.Keys, func(key fields) bool {
		var name string
		return json.Unmarshal(key["name"], &name) != nil || name != client
	})
	if len(keys) == 0 {
		return nil, fmt.Errorf("cephadm/ceph_client.yml has no key for %s", client)
	}
	return json.Marshal(map[string]any{
		"cluster": found.Cluster, "fsid": found.FSID, "external_cluster_mon_ips": found.Monitors, "keys": keys, "dashboard_enabled": false,
		"ceph_conf_overrides": map[string]map[string]string{"client": {"keyring": "/etc/ceph/" + found.Cluster + "." + client + ".keyring"}},
	})
}
