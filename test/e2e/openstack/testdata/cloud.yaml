# One controller, whose address is this machine's loopback.
apiVersion: osp-director.openstack.org/v1beta1
kind: OpenStackNetConfig
metadata:
  name: networks
spec:
  domainName: cloud.example
  attachConfigurations:
    cloud:
      nodeNetworkConfigurationPolicy:
        desiredState:
          interfaces:
            - {name: br-cloud, type: linux-bridge, state: up, bridge: {port: [{name: eno2}]}}
  networks:
    - name: Control
      nameLower: ctlplane
      subnets:
        - name: ctlplane
          attachConfiguration: cloud
          ipv4: {cidr: 127.0.0.0/24, allocationStart: 127.0.0.100, allocationEnd: 127.0.0.200, gateway: 127.0.0.254}
    - name: InternalApi
      nameLower: internal_api
      subnets:
        - name: internal_api
          attachConfiguration: cloud
          ipv4: {cidr: 127.0.1.0/24, allocationStart: 127.0.1.100, allocationEnd: 127.0.1.200}
  reservations:
    controller-0:
      ipReservations: {ctlplane: 127.0.0.1}
    controlplane:
      ipReservations: {ctlplane: 127.0.0.10}
---
apiVersion: osp-director.openstack.org/v1beta2
kind: OpenStackControlPlane
metadata:
  name: overcloud
spec:
  openStackRelease: "17.1"
  openStackClientImageURL: registry.example/tools:1
  openStackClientNetworks: [ctlplane]
  virtualMachineRoles:
    controller:
      roleName: Controller
      roleCount: 1
      cores: 2
      memory: 4
      networks: [ctlplane, internal_api]
      runStrategy: Always
      rootDisk: {diskSize: 20, baseImageVolumeName: base-image}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: base-image
  annotations: {cdi.kubevirt.io/storage.pod.phase: Succeeded}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
