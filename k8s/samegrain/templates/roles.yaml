{{- $name := include "samegrain.name" . }}
{{- $etcd := .Values.etcd.external }}
{{- $postgresql := .Values.postgresql.external }}
{{- if and (gt (int .Values.coordinator.replicas) 1) (not .Values.s3.url) }}
{{- fail "more than one coordinator needs s3.url, because they must share their job files" }}
{{- end }}
{{- if and $etcd.endpoints (not $etcd.tlsSecret) }}
{{- fail "etcd.external.endpoints needs etcd.external.tlsSecret" }}
{{- end }}

{{- $shared := dict "listen" "0.0.0.0:7800" "metrics_listen" "0.0.0.0:7801" "certs" "/certs/own" }}
{{- $endpoint := dict "superuser" (prepend .Values.superusers "admin") "store_certs" "/certs/etcd" "etcd_prefix" $etcd.prefix }}
{{- $_ := set $endpoint "etcd" ($etcd.endpoints | default (printf "%s:2379" (include "samegrain.etcdHosts" . | replace "," ":2379,") | splitList ",")) }}
{{- with $etcd.user }}{{ $_ := set $endpoint "etcd_user" . }}{{ end }}

{{- range $role := list "idgen" "router" "coordinator" "worker" }}
{{- $own := get $.Values $role }}
{{- $component := list $ $role }}
{{- $usesDatabase := has $role (list "router" "coordinator") }}
{{- $usesVolume := and (eq $role "coordinator") (not $.Values.s3.url) }}
{{- $connections := and (eq $role "coordinator") $.Values.connections }}

{{- /* The delay lets Services and load balancers drop a pod before it stops answering. */}}
{{- $settings := merge (dict "drain_delay_s" (ternary 0 5 (eq $role "worker")) "drain_grace_s" 10) $shared }}
{{- $settings = merge $settings (ternary (dict "join" (list (printf "%s-coordinator:7800" $name))) $endpoint (eq $role "worker")) }}
{{- if eq $role "coordinator" }}{{ $_ := set $settings "job_files" ($.Values.s3.url | default "/data/jobs") }}{{ end }}
{{- if $connections }}{{ $_ := set $settings "connections" "/connections" }}{{ end }}
{{- if and $usesDatabase (not $postgresql.urlSecret) }}
{{- $tls := "sslmode=verify-full&sslrootcert=/certs/postgresql/ca.crt&sslcert=/certs/postgresql/tls.crt&sslkey=/certs/postgresql/tls.key" }}
{{- $_ := set $settings "database" (printf "postgresql://samegrain@%s-postgresql/samegrain?%s" $name $tls) }}
{{- end }}
{{- range $overrides := list $.Values.settings $own.settings }}
{{- range $key, $value := $overrides }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}
{{- $config := toToml (dict $role $settings) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "samegrain.metadata" $component }}
data:
  samegrain.toml: | {{- $config | trim | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "samegrain.metadata" $component }}
spec:
  {{- /* Workers use no store, so a restore leaves them, and the count that their autoscaler owns, alone. */}}
  {{- if and $.Values.restore.step (ne $role "worker") }}
  replicas: 0
  {{- else if not (dig "autoscaling" "enabled" false $own) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  {{- if $usesVolume }}
  strategy: {type: Recreate}
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  minReadySeconds: 5 # clients find a new pod before an old one goes
  {{- end }}
  selector:
    matchLabels: {{- include "samegrain.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "samegrain.selector" $component | nindent 8 }}
        {{- if has $role (list "idgen" "router") }}
        samegrain/front: "true"
        {{- end }}
      annotations: {{- merge (dict "checksum/config" (sha256sum $config)) $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "samegrain.pod" $ | nindent 6 }}
      {{- include "samegrain.placement" $component | nindent 6 }}
      {{- if eq $role "coordinator" }}
      serviceAccountName: {{ $name }}-coordinator
      {{- end }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add (int $settings.drain_delay_s) (int $settings.drain_grace_s) 30 }}
      containers:
        - name: {{ $role }}
          {{- include "samegrain.container" (list $) | nindent 10 }}
          args: [serve, {{ $role }}]
          ports:
            - {name: grpc, containerPort: 7800}
            - {name: metrics, containerPort: 7801}
          env:
            {{- include "samegrain.env" $component | nindent 12 }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: SAMEGRAIN_ADVERTISE, value: "$(POD_IP):7800"}
            - {name: SAMEGRAIN_STORE_WAIT_S, value: "240"} # the store may be starting too; within the startup probe's time
            {{- if and (eq $role "worker") (not $settings.cores) }}
            - name: SAMEGRAIN_CORES
              valueFrom:
                resourceFieldRef: {resource: requests.cpu, divisor: "1"}
            {{- end }}
            {{- if and $usesDatabase $postgresql.urlSecret }}
            - name: SAMEGRAIN_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ $postgresql.urlSecret | quote }}, key: url}
            {{- end }}
            {{- with $own.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- if and (eq $role "coordinator") $.Values.s3.envSecret }}
          envFrom:
            - secretRef: {name: {{ $.Values.s3.envSecret | quote }}}
          {{- end }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          {{- /* A restore stops the coordinators, so `helm upgrade --wait` would never see a worker ready. */}}
          {{- if not (and $.Values.restore.step (eq $role "worker")) }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- end }}
          volumeMounts:
            {{- include "samegrain.mounts" $component | nindent 12 }}
            {{- if and $usesDatabase (or $postgresql.tlsSecret (not $postgresql.urlSecret)) }}
            - {name: postgresql-certs, mountPath: /certs/postgresql, readOnly: true}
            {{- end }}
            {{- if $connections }}
            - {name: connections, mountPath: /connections, readOnly: true}
            {{- end }}
            {{- if $usesVolume }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        {{- include "samegrain.volumes" (list $ $role (printf "%s-%s" $name $role)) | nindent 8 }}
        {{- if and $usesDatabase (not $postgresql.urlSecret) }}
        {{- include "samegrain.certs" (list "postgresql-certs" (printf "%s-postgresql-client" $name)) | nindent 8 }}
        {{- else if and $usesDatabase $postgresql.tlsSecret }}
        - name: postgresql-certs
          secret: {secretName: {{ $postgresql.tlsSecret | quote }}, defaultMode: 288}
        {{- end }}
        {{- with $connections }}
        - name: connections
          projected:
            defaultMode: 288
            sources:
              {{- range . }}
              - secret:
                  name: {{ .urlSecret | quote }}
                  items: [{key: {{ .key | default "url" | quote }}, path: {{ .name | quote }}}]
              {{- end }}
        {{- end }}
        {{- if $usesVolume }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $name }}-coordinator}
        {{- end }}
---
# Headless, so that a plain stub with round_robin spreads its calls over the replicas.
apiVersion: v1
kind: Service
{{ include "samegrain.metadata" $component }}
spec:
  clusterIP: None
  selector: {{- include "samegrain.selector" $component | nindent 4 }}
  ports:
    {{- if ne $role "worker" }}
    - {name: grpc, port: 7800, targetPort: grpc}
    {{- end }}
    - {name: metrics, port: 7801, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "samegrain.metadata" $component }}
spec:
  maxUnavailable: {{ ternary "25%" 1 (eq $role "worker") }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "samegrain.selector" $component | nindent 6 }}
{{- if $usesVolume }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "samegrain.metadata" $component }}
  {{- include "samegrain.kept" $ | nindent 2 }}
spec: {{- include "samegrain.claim" $own.storage | nindent 2 }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "samegrain.metadata" (list . "coordinator") }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
