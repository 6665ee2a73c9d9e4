# A stand-in with the fields that Grove uses. It is not the project's own CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [provisioningClassName, podSets]
              x-kubernetes-validations: [{rule: self == oldSelf, message: the spec is immutable}]
              properties:
                provisioningClassName: {type: string, pattern: '^[a-z0-9.-]+$'}
                podSets:
                  type: array
                  minItems: 1
                  maxItems: 32
                  items:
                    type: object
                    required: [podTemplateRef, count]
                    properties:
                      count: {type: integer, minimum: 1}
                      podTemplateRef:
                        type: object
                        properties:
                          name: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
