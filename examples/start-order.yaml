# All pods get their nodes together. The store's containers start first, then
# the leader's once the store is ready, then the workers'.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: ordered
spec:
  replicas: 1
  template:
    cliqueStartupType: CliqueStartupTypeExplicit
    cliques:
      - name: store
        spec:
          podSpec: &pod
            containers:
              - name: main
                image: registry.example/server:1
                resources:
                  requests: {cpu: 0.5}
      - name: leader
        spec:
          startsAfter: [store]
          podSpec: *pod
      - name: worker
        spec:
          replicas: 3
          startsAfter: [leader]
          podSpec: *pod
