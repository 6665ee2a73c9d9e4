# Two of Metal3's hosts, for which the set starts a provision server of its own.
apiVersion: osp-director.openstack.org/v1beta1
kind: OpenStackBaremetalSet
metadata:
  name: compute
spec:
  roleName: Compute
  count: 2
  baseImageUrl: https://images.example/os.qcow2.xz
  deploymentSSHSecret: osp-controlplane-ssh-keys
  ctlplaneInterface: eno1
  networks: [ctlplane, internal_api]
  hardwareReqs:
    memReqs:
      gbReq:
        gb: 64
