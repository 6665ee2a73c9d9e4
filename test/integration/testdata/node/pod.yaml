# A pod of the usual weight, as a kubelet lists it. The benchmark puts a number for NNN.
metadata:
  namespace: research
  name: inference-7d9c5b6f48-NNN
  generateName: inference-7d9c5b6f48-
  uid: 0b6f3c1e-52a4-4f0d-9c1b-7e2d8a400NNN
  resourceVersion: "48211NNN"
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {app.kubernetes.io/name: inference, app.kubernetes.io/instance: research, app.kubernetes.io/version: v4.2.0, pod-template-hash: 7d9c5b6f48}
  annotations: {kubernetes.io/config.seen: "2026-01-01T00:00:00.123456789Z", kubernetes.io/config.source: api, prometheus.io/port: "9090"}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: inference-7d9c5b6f48, uid: 5f1d0a7c-3b2e-4c8d-a6f9-1e0b9c8d7a65, controller: true, blockOwnerDeletion: true}
  managedFields:
  - manager: kube-controller-manager
    operation: Update
    apiVersion: v1
    time: "2026-01-01T00:00:00Z"
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata: {f:generateName: {}, f:labels: {.: {}, f:app.kubernetes.io/name: {}, f:app.kubernetes.io/instance: {}, f:pod-template-hash: {}}}
      f:spec:
        f:containers:
          'k:{"name":"main"}': &fields
            f:image: {}
            f:ports: {.: {}, 'k:{"containerPort":8080,"protocol":"TCP"}': {.: {}, f:containerPort: {}, f:name: {}, f:protocol: {}}}
            f:resources: {.: {}, f:limits: {.: {}, f:cpu: {}, f:memory: {}}, f:requests: {.: {}, f:cpu: {}, f:memory: {}}}
            f:env:
              'k:{"name":"SETTING_MODEL"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_DATASET"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_CHECKPOINTS"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_RANK"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_WORLD_SIZE"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_MASTER_ADDR"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_MASTER_PORT"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_LOG_LEVEL"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_CACHE"}': {.: {}, f:name: {}, f:value: {}}
              'k:{"name":"SETTING_THREADS"}': {.: {}, f:name: {}, f:value: {}}
          'k:{"name":"sidecar"}': *fields
  - manager: kubelet
    operation: Update
    subresource: status
    apiVersion: v1
    time: "2026-01-01T00:00:05Z"
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions:
          'k:{"type":"PodReadyToStartContainers"}': {.: {}, f:lastProbeTime: {}, f:lastTransitionTime: {}, f:status: {}, f:type: {}}
          'k:{"type":"Initialized"}': {.: {}, f:lastProbeTime: {}, f:lastTransitionTime: {}, f:status: {}, f:type: {}}
          'k:{"type":"Ready"}': {.: {}, f:lastProbeTime: {}, f:lastTransitionTime: {}, f:status: {}, f:type: {}}
          'k:{"type":"ContainersReady"}': {.: {}, f:lastProbeTime: {}, f:lastTransitionTime: {}, f:status: {}, f:type: {}}
          'k:{"type":"PodScheduled"}': {.: {}, f:lastProbeTime: {}, f:lastTransitionTime: {}, f:status: {}, f:type: {}}
spec:
  serviceAccountName: inference
  schedulerName: default-scheduler
  restartPolicy: Always
  dnsPolicy: ClusterFirst
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  volumes:
  - {name: models, persistentVolumeClaim: {claimName: models}}
  - name: kube-api-access
    projected:
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
  containers:
  - &container
    name: main
    image: registry.example/research/inference:v4.2.0
    imagePullPolicy: IfNotPresent
    args: [serve, --port=8080, --model=/models/current]
    ports: [{name: http, containerPort: 8080, protocol: TCP}]
    resources: &resources {limits: {cpu: 250m, memory: 2Gi}, requests: {cpu: 250m, memory: 2Gi}}
    readinessProbe: {httpGet: {path: /readyz, port: http, scheme: HTTP}, periodSeconds: 10, timeoutSeconds: 1, successThreshold: 1, failureThreshold: 3}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts: &mounts [{name: models, mountPath: /models}, {name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
    env:
    - {name: SETTING_MODEL, value: value-of-model-for-worker-NNN}
    - {name: SETTING_DATASET, value: value-of-dataset-for-worker-NNN}
    - {name: SETTING_CHECKPOINTS, value: value-of-checkpoints-for-worker-NNN}
    - {name: SETTING_RANK, value: value-of-rank-for-worker-NNN}
    - {name: SETTING_WORLD_SIZE, value: value-of-world_size-for-worker-NNN}
    - {name: SETTING_MASTER_ADDR, value: value-of-master_addr-for-worker-NNN}
    - {name: SETTING_MASTER_PORT, value: value-of-master_port-for-worker-NNN}
    - {name: SETTING_LOG_LEVEL, value: value-of-log_level-for-worker-NNN}
    - {name: SETTING_CACHE, value: value-of-cache-for-worker-NNN}
    - {name: SETTING_THREADS, value: value-of-threads-for-worker-NNN}
  - *container
status:
  phase: Running
  qosClass: Guaranteed
  hostIP: 192.0.2.10
  podIP: 198.51.100.7
  startTime: "2026-01-01T00:00:00Z"
  conditions:
  - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: "2026-01-01T00:00:05Z"}
  - {type: Initialized, status: "True", lastTransitionTime: "2026-01-01T00:00:05Z"}
  - {type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:05Z"}
  - {type: ContainersReady, status: "True", lastTransitionTime: "2026-01-01T00:00:05Z"}
  - {type: PodScheduled, status: "True", lastTransitionTime: "2026-01-01T00:00:05Z"}
  containerStatuses:
  - &status
    name: main
    ready: true
    started: true
    restartCount: 0
    state: {running: {startedAt: "2026-01-01T00:00:04Z"}}
    image: registry.example/research/inference:v4.2.0
    imageID: registry.example/research/inference@sha256:9a1c7e5b3d2f4a6c8e0b1d3f5a7c9e2b4d6f8a0c1e3b5d7f9a2c4e6b8d0f1a3c
    containerID: containerd://4f2a6c8e0b1d3f5a7c9e2b4d6f8a0c1e3b5d7f9a2c4e6b8d0f1a3c9a1c7e5NNN
    resources: *resources
    allocatedResources: {cpu: 250m, memory: 2Gi}
    volumeMounts: *mounts
  - *status
