package heat

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// Where every pod of an instance finds its files.
const (
	configDir  = "/etc/grove/config"
	secretDir  = "/etc/grove/secret"
	scratchDir = "/var/lib/grove"
)

// The ports of the Services.
const (
	databasePort = 3306
	queuePort    = 5672
	apiPort      = 8004
)

// URL is where pods reach the API of the instance of that name, tenant included.
func URL(namespace, name string) string {
	return fmt.Sprintf("http://%s.%s.svc:%d/v1/admin", apiService(name), namespace, apiPort)
}

// SecretName names the Secret with an instance's password, which is also the token of its API.
func SecretName(name string) string { return "ephemeral-heat-" + name }

func apiService(name string) string   { return "heat-" + name }
func databaseName(name string) string { return "mariadb-" + name }
func queueName(name string) string    { return "rabbitmq-" + name }
func configName(name string) string   { return "openstackephemeralheat-" + name }

// heatConf stands in for Keystone, and raises the limits that an overcloud's templates exceed.
const heatConf = `[DEFAULT]
use_stderr = true
keystone_backend = heat.engine.clients.os.keystone.fake_keystoneclient.FakeKeystoneClient
deferred_auth_method = password
default_deployment_signal_transport = HEAT_SIGNAL
convergence_engine = true
num_engine_workers = 2
rpc_response_timeout = 600
max_nested_stack_depth = 10
max_resources_per_stack = -1
max_template_size = 8388608
max_json_body_size = 8388608

[heat_api]
workers = 2

[database]
max_retries = -1
db_max_retries = -1

[paste_deploy]
flavor = noauth
api_paste_config = ` + configDir + `/paste.ini

[noauth]
token_response = ` + configDir + `/token.json

[yaql]
memory_quota = 900000
limit_iterators = 9000
`

// authFile is the module of the filter password.
const authFile = "grove_auth.py"

//go:embed grove_auth.py
var authFilter string

// pasteINI checks the password first. The filter noauth then takes whoever has passed for the administrator.
const pasteINI = `[pipeline:heat-api-noauth]
pipeline = password faultwrap noauth context versionnegotiation apiv1app

[filter:password]
paste.filter_factory = grove_auth:filter_factory
password_file = ` + secretDir + "/" + task.KeyHeatPassword + `

[app:apiv1app]
paste.app_factory = heat.common.wsgi:app_factory
heat.app_factory = heat.api.openstack.v1:API

[filter:faultwrap]
paste.filter_factory = heat.common.wsgi:filter_factory
heat.filter_factory = heat.api.openstack:faultwrap_filter

[filter:noauth]
paste.filter_factory = heat.common.noauth:filter_factory

[filter:context]
paste.filter_factory = heat.common.context:ContextMiddleware_filter_factory

[filter:versionnegotiation]
paste.filter_factory = heat.common.wsgi:filter_factory
heat.filter_factory = heat.api.openstack:version_negotiation_filter
`

// tokenJSON is what Keystone would say of an administrator, in a cloud whose only service is this Heat.
const tokenJSON = `{"token": {
  "methods": ["password"], "issued_at": "2020-01-01T00:00:00Z", "expires_at": "2999-01-01T00:00:00Z",
  "user": {"id": "admin", "name": "admin", "domain": {"id": "default", "name": "Default"}},
  "project": {"id": "admin", "name": "admin", "domain": {"id": "default", "name": "Default"}},
  "roles": [{"id": "admin", "name": "admin"}],
  "catalog": [{"id": "heat", "name": "heat", "type": "orchestration", "endpoints": [
    {"id": "public", "interface": "public", "region": "regionOne", "region_id": "regionOne", "url": "URL"},
    {"id": "internal", "interface": "internal", "region": "regionOne", "region_id": "regionOne", "url": "URL"}
  ]}]
}}
`

// configFiles hold nothing secret.
func configFiles(heat *api.OpenStackEphemeralHeat) map[string]string {
	return map[string]string{
		"heat.conf": heatConf, "paste.ini": pasteINI, authFile: authFilter,
		"token.json":  strings.ReplaceAll(tokenJSON, "URL", URL(heat.Namespace, heat.Name)),
		"custom.conf": strings.TrimPrefix(heat.Spec.HeatOverride.CustomServiceConfig, "\ufeff"),
	}
}

// secretFiles are all that holds the password, which is of letters and digits.
func secretFiles(name, password string) map[string][]byte {
	return map[string][]byte{
		task.KeyHeatPassword: []byte(password),
		"access.conf": fmt.Appendf(nil, "[DEFAULT]\ntransport_url = rabbit://heat:%[1]s@%[2]s:%[3]d/\n\n[database]\nconnection = mysql+pymysql://heat:%[1]s@%[4]s:%[5]d/heat?charset=utf8\n",
			password, queueName(name), queuePort, databaseName(name), databasePort),
		"init.sql":      fmt.Appendf(nil, "CREATE DATABASE IF NOT EXISTS heat CHARACTER SET utf8;\nGRANT ALL ON heat.* TO 'heat'@'%%' IDENTIFIED BY '%s';\n", password),
		"rabbitmq.conf": fmt.Appendf(nil, "default_user = heat\ndefault_pass = %s\n", password),
	}
}
