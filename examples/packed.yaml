# Two pods that must share a block, and share a rack too if one has room.
# The levels come from: kubectl grove topology create default --detect
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: pair
spec:
  replicas: 1
  template:
    topologyConstraint:
      topologyName: default
      pack: {required: block, preferred: rack}
    cliques:
      - name: rank
        spec:
          replicas: 2
          podSpec:
            containers:
              - name: server
                image: registry.example/server:1
                resources:
                  limits: {nvidia.com/gpu: 4}
