# Two networks on one bridge, which NMState makes on every worker.
apiVersion: osp-director.openstack.org/v1beta1
kind: OpenStackNetConfig
metadata:
  name: networks
spec:
  domainName: cloud.example
  dnsServers: [192.0.2.53]
  attachConfigurations:
    cloud:
      nodeNetworkConfigurationPolicy:
        nodeSelector:
          node-role.kubernetes.io/worker: ""
        desiredState:
          interfaces:
            - name: br-cloud
              type: linux-bridge
              state: up
              bridge:
                port:
                  - name: eno2
  networks:
    - name: Control
      nameLower: ctlplane
      subnets:
        - name: ctlplane
          attachConfiguration: cloud
          ipv4:
            cidr: 192.0.2.0/24
            allocationStart: 192.0.2.100
            allocationEnd: 192.0.2.200
            gateway: 192.0.2.1
    - name: InternalApi
      nameLower: internal_api
      subnets:
        - name: internal_api
          attachConfiguration: cloud
          vlan: 20
          ipv6:
            cidr: 2001:db8:20::/64
            allocationStart: 2001:db8:20::10
            allocationEnd: 2001:db8:20::ffff
  reservations:
    controlplane:
      ipReservations:
        ctlplane: 192.0.2.10
    openstackclient-0:
      ipReservations:
        ctlplane: 192.0.2.11
