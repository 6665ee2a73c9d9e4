heat_template_version: wallaby

parameters:
  # From the rendered environment.
  ControllerCount: {type: number}
  HostnameMap: {type: json}
  DeployedServerPortMap: {type: json}
  DeployIdentifier: {type: string}
  ControlPlaneVipData: {type: json}
  # From the generated passwords.
  AdminPassword: {type: string, hidden: true}
  # From the user's environment.
  Greeting: {type: string}

resources:
  Controllers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: ControllerCount}
      resource_def:
        type: hosts/host.yaml
        properties:
          Name: controller-%index%

outputs:
  EndpointMap:
    value:
      Keystone: {host: {get_param: [ControlPlaneVipData, fixed_ips, 0, ip_address]}}
  HostsEntry:
    value: {get_attr: [Controllers, entry]}
  GlobalConfig:
    value: {region: one}
  AnsibleVars:
    value:
      greeting: {get_param: Greeting}
      banner: {get_file: banner.txt}
      hosts_entries: {get_attr: [Controllers, entry]}
      admin_password: {get_param: AdminPassword}
      deploy_identifier: {get_param: DeployIdentifier}
      memcached_node_ips: {get_attr: [Controllers, address]}
