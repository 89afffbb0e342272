{{- if not .Values.etcd.external.endpoints }}
{{- $name := include "samegrain.name" . }}
{{- $component := list . "etcd" }}
{{- $data := printf "data-of-%d" (int .Values.etcd.members) }}
# Read only by a member that starts with an empty volume. It is apart from the pods, so that a change restarts none.
apiVersion: v1
kind: ConfigMap
{{ include "samegrain.metadata" $component }}
data:
  ETCD_INITIAL_CLUSTER_STATE: {{ .Values.etcd.clusterState }}
---
apiVersion: v1
kind: Service
{{ include "samegrain.metadata" $component }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # members must find each other in order to become ready
  selector: {{- include "samegrain.selector" $component | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
    - {name: metrics, port: 2381}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "samegrain.metadata" $component }}
spec:
  serviceName: {{ $name }}-etcd
  replicas: {{ ternary 0 .Values.etcd.members (eq .Values.restore.step "snapshot") }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "samegrain.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "samegrain.selector" $component | nindent 8 }}
    spec:
      {{- include "samegrain.pod" . | nindent 6 }}
      {{- include "samegrain.placement" $component | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: etcd
          {{- include "samegrain.container" (list . .Values.etcd.image) | nindent 10 }}
          command:
            - etcd
            {{- include "samegrain.etcdIdentity" (list . "$(POD_NAME)") | nindent 12 }}
            - --data-dir=/data/etcd
            - --advertise-client-urls=https://$(POD_NAME).{{ $name }}-etcd.{{ .Release.Namespace }}.svc:2379
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/certs/ca.crt
            - --{{ . }}cert-file=/certs/tls.crt
            - --{{ . }}key-file=/certs/tls.key
            {{- end }}
            - --peer-cert-allowed-cn=etcd
            - --enable-grpc-gateway=false
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=10m
            - --snapshot-count=10000
            - --logger=zap
          envFrom:
            - configMapRef: {name: {{ $name }}-etcd}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- with .Values.etcd.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          resources: {{- toYaml .Values.etcd.resources | nindent 12 }}
          # No liveness probe: restarting a member does not bring a quorum back.
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - {name: {{ $data }}, mountPath: /data}
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes: {{- include "samegrain.certs" (list "certs" (printf "%s-etcd" $name)) | nindent 8 }}
  # Members added by a change of values would form a second cluster, which could repeat IDs. Kubernetes refuses a
  # change to this name, so with the count in it, it refuses that too.
  volumeClaimTemplates:
    - metadata: {name: {{ $data }}}
      spec: {{- include "samegrain.claim" .Values.etcd.storage | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "samegrain.metadata" $component }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "samegrain.selector" $component | nindent 6 }}
{{- end }}
