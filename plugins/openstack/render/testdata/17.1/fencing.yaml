parameter_defaults:
  EnableFencing: true
  FencingConfig:
    devices:
      level1:
        - agent: fence_kubevirt
          host_mac: "02:00:00:00:00:00"
          params:
            plug: controller-0
            namespace: openstack
            apiversion: kubevirt.io/v1
            kubeconfig: /root/kubeconfig
            power_timeout: 30
        - agent: fence_kubevirt
          host_mac: "02:00:00:00:00:01"
          params:
            plug: controller-1
            namespace: openstack
            apiversion: kubevirt.io/v1
            kubeconfig: /root/kubeconfig
            power_timeout: 30
        - agent: fence_kubevirt
          host_mac: "02:00:00:00:00:02"
          params:
            plug: controller-2
            namespace: openstack
            apiversion: kubevirt.io/v1
            kubeconfig: /root/kubeconfig
            power_timeout: 30
parameter_merge_strategies:
  FencingConfig: deep_merge
