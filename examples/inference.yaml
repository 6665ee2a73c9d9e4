# A model served in two phases: a router, and workers that each take a whole node.
# The router, one prefill group and the decode minimum start together or not at all.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: llm
spec:
  replicas: 1
  template:
    cliques:
      - name: router
        spec:
          replicas: 1
          podSpec:
            containers:
              - name: router
                image: registry.example/router:1
                resources:
                  requests: {cpu: 2, memory: 4Gi}
      - name: decode
        spec:
          replicas: 2
          minAvailable: 1
          podSpec: &worker
            containers:
              - name: server
                image: registry.example/server:1
                resources:
                  limits: {nvidia.com/gpu: 8}
      - name: leader
        spec:
          replicas: 1
          podSpec: *worker
      - name: worker
        spec:
          replicas: 1
          podSpec: *worker
    # Each replica of this group is one model instance across two nodes.
    podCliqueScalingGroups:
      - name: prefill
        cliqueNames: [leader, worker]
        replicas: 2
        minAvailable: 1
