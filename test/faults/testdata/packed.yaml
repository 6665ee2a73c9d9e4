# A minimum and an extra, which must share a block.
metadata:
  name: packed
spec:
  replicas: 1
  updateStrategy:
    rollingUpdate: {maxSurge: 1}
  template:
    topologyConstraint:
      topologyName: default
      pack: {required: block}
    cliques:
      - {name: rank, spec: {replicas: 3, minAvailable: 2}}
