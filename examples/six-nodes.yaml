# Six pods that each take a whole node, and are of no use unless all six run.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: big
spec:
  replicas: 1
  template:
    cliques:
      - name: rank
        spec:
          replicas: 6
          podSpec:
            containers:
              - name: server
                image: registry.example/server:1
                resources:
                  limits: {nvidia.com/gpu: 8}
