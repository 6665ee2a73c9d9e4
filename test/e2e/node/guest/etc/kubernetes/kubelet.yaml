apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
registerNode: false
# It keeps one CPU from being pinned, and yet leaves room for a pod that takes the other.
cpuManagerPolicy: static
kubeReserved:
  cpu: 100m
authentication:
  x509:
    clientCAFile: /etc/kubernetes/ca.crt
# Nothing answers there; without an address every pod gets a warning.
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
makeIPTablesUtilChains: false
# An emulated CPU is many times slower than the one for which limits and timeouts are chosen.
cpuCFSQuota: false
runtimeRequestTimeout: 10m
# The disk is memory, and a collected image could not be pulled again.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 50Mi
