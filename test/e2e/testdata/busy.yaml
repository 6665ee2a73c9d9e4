# One pod of the Guaranteed class with a whole CPU, which the static policy therefore pins.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: busy
spec:
  replicas: 1
  template:
    cliques:
    - name: spinner
      spec:
        roleName: spinner
        replicas: 1
        podSpec:
          containers:
          - name: main
            image: grove-agent:e2e-workload
            args: [--spin=48]
            resources:
              limits: {cpu: "1", memory: 128Mi}
            securityContext:
              runAsNonRoot: true
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
              seccompProfile: {type: RuntimeDefault}
