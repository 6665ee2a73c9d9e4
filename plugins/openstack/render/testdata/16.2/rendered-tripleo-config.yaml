resource_registry:
  OS::TripleO::Compute::Ports::InternalApiPort: network/ports/internal_api_from_pool.yaml
  OS::TripleO::Controller::Net::SoftwareConfig: controller-nic-template.yaml
  OS::TripleO::Controller::Ports::ExternalPort: network/ports/external_from_pool.yaml
  OS::TripleO::Controller::Ports::InternalApiPort: network/ports/internal_api_from_pool.yaml
  OS::TripleO::Controller::Ports::TenantPort: network/ports/tenant_from_pool.yaml
  OS::TripleO::DeployedServer::ControlPlanePort: deployed-server/deployed-neutron-port.yaml
  OS::TripleO::Network::Ports::ControlPlaneVipPort: deployed-server/deployed-neutron-port.yaml
  OS::TripleO::Network::Ports::ExternalVipPort: network/ports/noop.yaml
  OS::TripleO::Network::Ports::InternalApiVipPort: network/ports/noop.yaml
  OS::TripleO::Network::Ports::NetVipMap: network/ports/net_vip_map_external.yaml
  OS::TripleO::Network::Ports::OVNDBsVipPort: network/ports/noop.yaml
  OS::TripleO::Network::Ports::RedisVipPort: network/ports/noop.yaml
  OS::TripleO::OVNMacAddressNetwork: OS::Heat::None
  OS::TripleO::OVNMacAddressPort: OS::Heat::None
  OS::TripleO::Services::Docker: OS::Heat::None
  OS::TripleO::Services::Podman: deployment/podman/podman-baremetal-ansible.yaml
parameter_defaults:
  CephStorageCount: 0
  CephStorageHostnameFormat: cephstorage-%index%
  ComputeCount: 2
  ComputeHostnameFormat: compute-%index%
  ComputeIPs:
    internal_api:
      - 2001:db8:21::12
      - 2001:db8:21::11
  ContainerCli: podman
  ControlPlaneIP: 10.1.0.10
  ControllerCount: 3
  ControllerHostnameFormat: controller-%index%
  ControllerIPs:
    external:
      - 10.9.0.11
      - 10.9.0.12
      - 10.9.0.13
    internal_api:
      - 2001:db8:20::11
      - 2001:db8:20::12
      - 2001:db8:20::13
    tenant:
      - 10.5.0.10
      - 10.5.0.11
      - 10.5.0.12
  DeployIdentifier: OSP_DIRECTOR_OPERATOR_DEPLOY_IDENTIFIER
  DeployedServerPortMap:
    compute-2-ctlplane:
      fixed_ips:
        - ip_address: 10.2.0.12
      subnets:
        - name: ctlplane_leaf-subnet
          cidr: 10.2.0.0/16
          ip_version: 4
          gateway_ip: null
          host_routes:
            - destination: 10.1.0.0/16
              nexthop: 10.2.0.1
          dns_nameservers:
            - 192.0.2.53
          tags: []
      network:
        mtu: 1500
        tags:
          - 10.1.0.0/16
          - 10.2.0.0/16
    compute-10-ctlplane:
      fixed_ips:
        - ip_address: 10.2.0.11
      subnets:
        - name: ctlplane_leaf-subnet
          cidr: 10.2.0.0/16
          ip_version: 4
          gateway_ip: null
          host_routes:
            - destination: 10.1.0.0/16
              nexthop: 10.2.0.1
          dns_nameservers:
            - 192.0.2.53
          tags: []
      network:
        mtu: 1500
        tags:
          - 10.1.0.0/16
          - 10.2.0.0/16
    control_virtual_ip:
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
    controller-0-ctlplane:
      fixed_ips:
        - ip_address: 10.1.0.12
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
    controller-1-ctlplane:
      fixed_ips:
        - ip_address: 10.1.0.13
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
    controller-2-ctlplane:
      fixed_ips:
        - ip_address: 10.1.0.14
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
  ExternalNetworkVip: 10.9.0.10
  HostnameMap:
    compute-0: compute-2
    compute-1: compute-10
    controller-0: controller-0
    controller-1: controller-1
    controller-2: controller-2
  InternalApiNetworkVip: 2001:db8:20::10
  ManageNetworks: false
  MistralDockerGroup: false
  NeutronPublicInterface: nic3
  RootStackName: overcloud
  SoftwareConfigTransport: POLL_SERVER_HEAT
  StackAction: CREATE
