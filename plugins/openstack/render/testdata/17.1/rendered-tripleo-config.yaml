resource_registry:
  OS::TripleO::Compute::Ports::InternalApiPort: network/ports/deployed_internal_api.yaml
  OS::TripleO::Controller::Ports::ExternalPort: network/ports/deployed_external.yaml
  OS::TripleO::Controller::Ports::InternalApiPort: network/ports/deployed_internal_api.yaml
  OS::TripleO::Controller::Ports::TenantPort: network/ports/deployed_tenant.yaml
  OS::TripleO::DeployedServer::ControlPlanePort: deployed-server/deployed-neutron-port.yaml
  OS::TripleO::Network: network/deployed_networks.yaml
  OS::TripleO::Network::Ports::ControlPlaneVipPort: network/ports/deployed_vip_ctlplane.yaml
  OS::TripleO::Network::Ports::ExternalVipPort: network/ports/deployed_vip_external.yaml
  OS::TripleO::Network::Ports::InternalApiVipPort: network/ports/deployed_vip_internal_api.yaml
  OS::TripleO::Server: deployed-server/deployed-server.yaml
parameter_defaults:
  CephStorageCount: 0
  CephStorageHostnameFormat: cephstorage-%index%
  ComputeControlPlaneSubnet: ctlplane_leaf-subnet
  ComputeCount: 2
  ComputeHostnameFormat: compute-%index%
  ControlPlaneSubnet: ctlplane-subnet
  ControlPlaneVipData:
    name: control_virtual_ip
    fixed_ips:
      - ip_address: 10.1.0.10
    subnets:
      - name: ctlplane-subnet
        cidr: 10.1.0.0/16
        ip_version: 4
        gateway_ip: 10.1.0.1
        host_routes: []
        dns_nameservers:
          - 192.0.2.53
        tags: []
    network:
      mtu: 1500
      tags:
        - 10.1.0.0/16
        - 10.2.0.0/16
  ControllerControlPlaneSubnet: ctlplane-subnet
  ControllerCount: 3
  ControllerHostnameFormat: controller-%index%
  ControllerNetworkConfigTemplate: controller-nic-template.j2
  CtlplaneNetworkAttributes:
    network:
      name: ctlplane
      dns_domain: ctlplane.cloud.example.
      mtu: 1500
      tags:
        - 10.1.0.0/16
        - 10.2.0.0/16
    subnets:
      ctlplane-subnet:
        name: ctlplane-subnet
        cidr: 10.1.0.0/16
        ip_version: 4
        gateway_ip: 10.1.0.1
        host_routes: []
        dns_nameservers:
          - 192.0.2.53
        tags: []
      ctlplane_leaf-subnet:
        name: ctlplane_leaf-subnet
        cidr: 10.2.0.0/16
        ip_version: 4
        gateway_ip: null
        host_routes:
          - destination: 10.1.0.0/16
            nexthop: 10.2.0.1
        dns_nameservers:
          - 192.0.2.53
        tags: []
  DeployIdentifier: OSP_DIRECTOR_OPERATOR_DEPLOY_IDENTIFIER
  DeployedNetworkEnvironment:
    net_attributes_map:
      external:
        network:
          name: external
          dns_domain: external.cloud.example.
          mtu: 1500
          tags:
            - tripleo_network_name=External
            - tripleo_net_idx=0
            - tripleo_vip=true
        subnets:
          external_subnet:
            name: external_subnet
            cidr: 10.9.0.0/16
            ip_version: 4
            gateway_ip: 10.9.0.1
            host_routes: []
            dns_nameservers: []
            tags: []
      internal_api:
        network:
          name: internal_api
          dns_domain: internalapi.cloud.example.
          mtu: 1500
          tags:
            - tripleo_network_name=InternalApi
            - tripleo_net_idx=1
            - tripleo_vip=true
        subnets:
          api_leaf_subnet:
            name: api_leaf_subnet
            cidr: 2001:db8:21::/64
            ip_version: 6
            gateway_ip: null
            host_routes:
              - destination: 2001:db8:20::/64
                nexthop: 2001:db8:21::1
            dns_nameservers: []
            tags:
              - tripleo_vlan_id=21
          internal_api_subnet:
            name: internal_api_subnet
            cidr: 2001:db8:20::/64
            ip_version: 6
            gateway_ip: 2001:db8:20::1
            host_routes: []
            dns_nameservers: []
            tags:
              - tripleo_vlan_id=20
      tenant:
        network:
          name: tenant
          dns_domain: tenant.cloud.example.
          mtu: 9000
          tags:
            - tripleo_network_name=Tenant
            - tripleo_net_idx=2
            - tripleo_vip=false
        subnets:
          tenant_subnet:
            name: tenant_subnet
            cidr: 10.5.0.0/16
            ip_version: 4
            gateway_ip: null
            host_routes: []
            dns_nameservers: []
            tags:
              - tripleo_vlan_id=50
    net_cidr_map:
      external:
        - 10.9.0.0/16
      internal_api:
        - 2001:db8:21::/64
        - 2001:db8:20::/64
      tenant:
        - 10.5.0.0/16
    net_ip_version_map:
      external: 4
      internal_api: 6
      tenant: 4
  DeployedServerPortMap:
    compute-2-ctlplane:
      fixed_ips:
        - ip_address: 10.2.0.12
    compute-10-ctlplane:
      fixed_ips:
        - ip_address: 10.2.0.11
    controller-0-ctlplane:
      fixed_ips:
        - ip_address: 10.1.0.12
    controller-1-ctlplane:
      fixed_ips:
        - ip_address: 10.1.0.13
    controller-2-ctlplane:
      fixed_ips:
        - ip_address: 10.1.0.14
  HostnameMap:
    compute-0: compute-2
    compute-1: compute-10
    controller-0: controller-0
    controller-1: controller-1
    controller-2: controller-2
  ManageNetworks: false
  NeutronPublicInterface: nic3
  NodePortMap:
    compute-2:
      ctlplane:
        ip_address: 10.2.0.12
        ip_address_uri: 10.2.0.12
        ip_subnet: 10.2.0.12/16
      internal_api:
        ip_address: 2001:db8:21::12
        ip_address_uri: '[2001:db8:21::12]'
        ip_subnet: 2001:db8:21::12/64
    compute-10:
      ctlplane:
        ip_address: 10.2.0.11
        ip_address_uri: 10.2.0.11
        ip_subnet: 10.2.0.11/16
      internal_api:
        ip_address: 2001:db8:21::11
        ip_address_uri: '[2001:db8:21::11]'
        ip_subnet: 2001:db8:21::11/64
    controller-0:
      ctlplane:
        ip_address: 10.1.0.12
        ip_address_uri: 10.1.0.12
        ip_subnet: 10.1.0.12/16
      external:
        ip_address: 10.9.0.11
        ip_address_uri: 10.9.0.11
        ip_subnet: 10.9.0.11/16
      internal_api:
        ip_address: 2001:db8:20::12
        ip_address_uri: '[2001:db8:20::12]'
        ip_subnet: 2001:db8:20::12/64
      tenant:
        ip_address: 10.5.0.10
        ip_address_uri: 10.5.0.10
        ip_subnet: 10.5.0.10/16
    controller-1:
      ctlplane:
        ip_address: 10.1.0.13
        ip_address_uri: 10.1.0.13
        ip_subnet: 10.1.0.13/16
      external:
        ip_address: 10.9.0.12
        ip_address_uri: 10.9.0.12
        ip_subnet: 10.9.0.12/16
      internal_api:
        ip_address: 2001:db8:20::13
        ip_address_uri: '[2001:db8:20::13]'
        ip_subnet: 2001:db8:20::13/64
      tenant:
        ip_address: 10.5.0.11
        ip_address_uri: 10.5.0.11
        ip_subnet: 10.5.0.11/16
    controller-2:
      ctlplane:
        ip_address: 10.1.0.14
        ip_address_uri: 10.1.0.14
        ip_subnet: 10.1.0.14/16
      external:
        ip_address: 10.9.0.13
        ip_address_uri: 10.9.0.13
        ip_subnet: 10.9.0.13/16
      internal_api:
        ip_address: 2001:db8:20::14
        ip_address_uri: '[2001:db8:20::14]'
        ip_subnet: 2001:db8:20::14/64
      tenant:
        ip_address: 10.5.0.12
        ip_address_uri: 10.5.0.12
        ip_subnet: 10.5.0.12/16
  OVNStaticBridgeMacMappings:
    compute-2:
      datacentre: "12:16:30:00:04:02"
    compute-10:
      datacentre: "12:16:30:00:04:01"
    controller-0:
      datacentre: "12:16:30:00:03:00"
    controller-1:
      datacentre: "12:16:30:00:03:01"
    controller-2:
      datacentre: "12:16:30:00:03:02"
  RedisVirtualFixedIPs:
    - ip_address: 2001:db8:20::11
      use_neutron: false
  RootStackName: overcloud
  SoftwareConfigTransport: POLL_SERVER_HEAT
  StackAction: CREATE
  VipPortMap:
    external:
      ip_address: 10.9.0.10
      ip_address_uri: 10.9.0.10
      ip_subnet: 10.9.0.10/16
    internal_api:
      ip_address: 2001:db8:20::10
      ip_address_uri: '[2001:db8:20::10]'
      ip_subnet: 2001:db8:20::10/64
