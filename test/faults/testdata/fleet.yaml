# Many small gangs.
metadata:
  name: fleet
spec:
  replicas: 18
  template:
    cliques:
      - {name: pair, spec: {replicas: 2}}
