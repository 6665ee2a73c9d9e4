# One of everything: a standalone clique, and a group with a base and a scaled replica.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: s
  labels: {team: vision, grove.io/private: "yes"}
  annotations: {example.com/ticket: "7"}
spec:
  replicas: 1
  template:
    cliques:
      - name: worker
        labels: {tier: front, app.kubernetes.io/part-of: other}
        annotations: {example.com/scrape: "true"}
        spec:
          replicas: 2
          minAvailable: 1
          podSpec: &pod
            nodeSelector: {test.grove.io/world: NAMESPACE}
            initContainers:
              - {name: prepare, image: "registry.example/app:1"}
            containers:
              - name: main
                image: registry.example/app:1
                env:
                  - {name: PEER, value: "$(GROVE_PCLQ_NAME)-0"}
                  - {name: GROVE_PCS_NAME, value: mine}
                resources:
                  requests: {cpu: 0.5}
      # Its name ends in the other's, and must not be taken for it.
      - name: gpu-worker
        spec:
          replicas: 2
          podSpec:
            <<: *pod
            containers:
              - name: main
                image: registry.example/app:1
                resources:
                  limits: {nvidia.com/gpu: 4}
    podCliqueScalingGroups:
      - name: g
        annotations: {example.com/group: "true"}
        cliqueNames: [gpu-worker]
        replicas: 2
        minAvailable: 1
