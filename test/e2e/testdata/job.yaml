# A template: a standalone clique a, and a group of two replicas of b and c.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: order
spec:
  replicas: 1
  template:
    cliqueStartupType: CliqueStartupType{{ .Startup }}
    podCliqueScalingGroups:
    - name: group
      cliqueNames: [b, c]
      replicas: 2
      minAvailable: {{ if .Minimal }}1{{ else }}2{{ end }}
    cliques:
    {{- range .Cliques }}
    - name: {{ .Name }}
      spec:
        roleName: {{ .Name }}
        replicas: {{ .Replicas }}
        minAvailable: {{ if $.Minimal }}1{{ else }}{{ .Replicas }}{{ end }}
        {{- with index $.StartsAfter .Name }}
        startsAfter: [{{ . }}]
        {{- end }}
        podSpec:
          {{- with $.Account }}
          serviceAccountName: {{ . }}
          automountServiceAccountToken: false
          {{- end }}
          containers:
          - name: main
            image: {{ printf "%q" $.Image }}
            args:
            - --listen=:8080
            - --delay={{ $.Delay }}
            {{- if .Held }}
            - --hold=/signals/release
            {{- end }}
            readinessProbe:
              tcpSocket: {port: 8080}
              periodSeconds: 1
              timeoutSeconds: 5
            resources:
              requests: {cpu: 10m, memory: 16Mi}
            securityContext:
              runAsNonRoot: true
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
              seccompProfile: {type: RuntimeDefault}
            volumeMounts:
            - {name: signals, mountPath: /signals}
          volumes:
          - name: signals
            downwardAPI:
              items:
              - path: release
                fieldRef: {fieldPath: "metadata.annotations['e2e.example/release']"}
    {{- end }}
