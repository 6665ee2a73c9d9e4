heat_template_version: wallaby

parameters:
  Name: {type: string}
  HostnameMap: {type: json}
  DeployedServerPortMap: {type: json}
  # From the user's environment, although the top template does not declare it.
  Site: {type: string}

resources:
  Address:
    type: OS::Heat::Value
    properties:
      value:
        get_param:
          - DeployedServerPortMap
          - list_join: ["-", [{get_param: [HostnameMap, {get_param: Name}]}, ctlplane]]
          - fixed_ips
          - 0
          - ip_address

outputs:
  address:
    value: {get_attr: [Address, value]}
  entry:
    value:
      str_replace:
        template: ADDRESS HOST.SITE
        params:
          ADDRESS: {get_attr: [Address, value]}
          HOST: {get_param: [HostnameMap, {get_param: Name}]}
          SITE: {get_param: Site}
