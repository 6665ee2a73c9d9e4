# A stand-in with the fields that Grove uses. It is not the project's own CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kai.scheduler
spec:
  group: kai.scheduler
  scope: Cluster
  names: {kind: Topology, plural: topologies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: self == oldSelf, message: the levels are immutable}]
              properties:
                levels:
                  type: array
                  items:
                    type: object
                    required: [nodeLabel]
                    properties:
                      nodeLabel: {type: string}
