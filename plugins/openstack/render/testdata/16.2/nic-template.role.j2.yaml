heat_template_version: rocky
description: Interfaces of {{role.name}}
parameters:
  DnsServers: {type: comma_delimited_list, default: []}
  DnsSearchDomains: {type: comma_delimited_list, default: []}
  ControlPlaneIp: {type: string, default: ''}
  ControlPlaneSubnetCidr: {type: string, default: ''}
  ControlPlaneDefaultRoute: {type: string, default: ''}
  ControlPlaneStaticRoutes: {type: json, default: []}
  ControlPlaneMtu: {type: number, default: 1500}
  ExternalIpSubnet: {type: string, default: ''}
  ExternalInterfaceDefaultRoute: {type: string, default: ''}
  ExternalRoutes: {type: json, default: []}
  ExternalInterfaceRoutes: {type: json, default: []}
  ExternalMtu: {type: number, default: 1500}
  ExternalNetworkVlanID: {type: number, default: 0}
  InternalApiIpSubnet: {type: string, default: ''}
  InternalApiInterfaceDefaultRoute: {type: string, default: ''}
  InternalApiRoutes: {type: json, default: []}
  InternalApiInterfaceRoutes: {type: json, default: []}
  InternalApiMtu: {type: number, default: 1500}
  InternalApiNetworkVlanID: {type: number, default: 20}
  TenantIpSubnet: {type: string, default: ''}
  TenantInterfaceDefaultRoute: {type: string, default: ''}
  TenantRoutes: {type: json, default: []}
  TenantInterfaceRoutes: {type: json, default: []}
  TenantMtu: {type: number, default: 9000}
  TenantNetworkVlanID: {type: number, default: 50}
outputs:
  OS::stack_id:
    value: {get_resource: OsNetConfigImpl}
resources:
  OsNetConfigImpl:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config:
        str_replace:
          template: {get_file: network/scripts/run-os-net-config.sh}
          params:
            $network_config:
              network_config:
              - type: interface
                name: nic1
                use_dhcp: false
                addresses:
                - ip_netmask: 10.0.2.2/24
                routes:
                - ip_netmask: 172.30.0.1/32
                  next_hop: 10.0.2.1
{% if role.name == 'Controller' %}
              - type: interface
                name: nic2
                mtu: {get_param: ControlPlaneMtu}
                use_dhcp: false
                addresses:
                - ip_netmask: {list_join: [/, [{get_param: ControlPlaneIp}, {get_param: ControlPlaneSubnetCidr}]]}
                routes: {list_concat_unique: [{get_param: ControlPlaneStaticRoutes}{% if 'ControlPlane' in role.default_route_networks|default(['ControlPlane']) %}, [{default: true, next_hop: {get_param: ControlPlaneDefaultRoute}}]{% endif %}]}
                dns_servers: {get_param: DnsServers}
                domain: {get_param: DnsSearchDomains}
              - type: ovs_bridge
                name: bridge_name
                members:
                - type: interface
                  name: nic3
                  mtu: {get_param: ExternalMtu}
                  use_dhcp: false
                  primary: true
                mtu: {get_param: ExternalMtu}
                use_dhcp: false
                addresses:
                - ip_netmask: {get_param: ExternalIpSubnet}
                routes: {list_concat_unique: [{get_param: ExternalRoutes}, {get_param: ExternalInterfaceRoutes}{% if 'External' in role.default_route_networks|default(['ControlPlane']) %}, [{default: true, next_hop: {get_param: ExternalInterfaceDefaultRoute}}]{% endif %}]}
                dns_servers: {get_param: DnsServers}
              - type: interface
                name: nic4
                mtu: {get_param: InternalApiMtu}
                use_dhcp: false
                addresses:
                - ip_netmask: {get_param: InternalApiIpSubnet}
                routes: {list_concat_unique: [{get_param: InternalApiRoutes}, {get_param: InternalApiInterfaceRoutes}{% if 'InternalApi' in role.default_route_networks|default(['ControlPlane']) %}, [{default: true, next_hop: {get_param: InternalApiInterfaceDefaultRoute}}]{% endif %}]}
              - type: ovs_bridge
                name: br-tenant
                members:
                - type: interface
                  name: nic5
                  mtu: {get_param: TenantMtu}
                  use_dhcp: false
                  primary: true
                mtu: {get_param: TenantMtu}
                use_dhcp: false
                addresses:
                - ip_netmask: {get_param: TenantIpSubnet}
                routes: {list_concat_unique: [{get_param: TenantRoutes}, {get_param: TenantInterfaceRoutes}{% if 'Tenant' in role.default_route_networks|default(['ControlPlane']) %}, [{default: true, next_hop: {get_param: TenantInterfaceDefaultRoute}}]{% endif %}]}
                dns_servers: {get_param: DnsServers}
{% endif %}
