# A base gang and scaled gangs, which start in order.
metadata:
  name: llm
spec:
  replicas: 1
  template:
    cliqueStartupType: CliqueStartupTypeInOrder
    cliques:
      - {name: leader, spec: {replicas: 1}}
      - {name: worker, spec: {replicas: 1}}
    podCliqueScalingGroups:
      - name: prefill
        cliqueNames: [leader, worker]
        replicas: 2
        minAvailable: 1
        topologyConstraint:
          topologyName: default
          pack: {preferred: rack}
