# Three controllers on KubeVirt. They are clones of the claim "base-image", which CDI must have imported.
apiVersion: osp-director.openstack.org/v1beta2
kind: OpenStackControlPlane
metadata:
  name: overcloud
spec:
  openStackRelease: "17.1"
  openStackClientImageURL: registry.example/tripleo-client:17.1
  openStackClientNetworks: [ctlplane]
  virtualMachineRoles:
    controller:
      roleName: Controller
      roleCount: 3
      cores: 8
      memory: 32
      networks: [ctlplane, internal_api]
      rootDisk:
        diskSize: 100
        baseImageVolumeName: base-image
