{{/* What every pod's spec starts with. */}}
{{- define "samegrain.pod" -}}
enableServiceLinks: false # their SAMEGRAIN_* and ETCD_* variables would be read as settings
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  {{- range $field, $id := .Values.podSecurityContext }}
  {{- if $id }}
  {{ $field }}: {{ int64 $id }}
  {{- end }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* What every container starts with. Takes (list $ [IMAGE]). */}}
{{- define "samegrain.container" -}}
image: {{ ternary (last .) (include "samegrain.image" (first .)) (eq (len .) 2) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "samegrain.choreResources" -}}
resources:
  requests: {cpu: 10m, memory: 128Mi}
  limits: {memory: 1Gi}
{{- end -}}

{{/*
Takes (list $ COMPONENT). Zones are spread by anti-affinity, because the scheduler leaves a node that lacks the label of
one spread constraint out of them all.
*/}}
{{- define "samegrain.placement" -}}
{{- $own := get (first .).Values (last .) -}}
{{- $peers := dict "matchLabels" (include "samegrain.selector" . | fromYaml) -}}
{{- $zones := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $peers) -}}
{{- $affinity := dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $zones)) -}}
{{- with pick $own "nodeSelector" "tolerations" "priorityClassName" }}
{{- toYaml . }}
{{ end -}}
affinity: {{- merge (deepCopy ($own.affinity | default dict)) $affinity | toYaml | nindent 2 }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {{- toYaml $peers | nindent 6 }}
{{- end -}}

{{/* Takes a `storage` value. */}}
{{- define "samegrain.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .className }}
storageClassName: {{ . | quote }}
{{- end }}
resources:
  requests: {storage: {{ .size | quote }}}
{{- end -}}

{{/* Takes (list VOLUME SECRET). Naming the keys holds a pod back until the Secret has been filled. */}}
{{- define "samegrain.certs" -}}
- name: {{ first . }}
  secret:
    secretName: {{ last . | quote }}
    defaultMode: 288 # 0440: PostgreSQL refuses a key that others can read
    items:
      - {key: ca.crt, path: ca.crt}
      - {key: tls.crt, path: tls.crt}
      - {key: tls.key, path: tls.key}
{{- end -}}

{{/*
The next three give a container its settings and, unless it is a worker, its way into etcd. They take (list $ ROLE), and
the last (list $ ROLE CERTS_SECRET).
*/}}
{{- define "samegrain.env" -}}
- {name: SAMEGRAIN_CONFIG, value: /config/samegrain.toml}
{{- with and (ne (last .) "worker") (first .).Values.etcd.external.passwordSecret }}
- name: SAMEGRAIN_ETCD_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ . | quote }}, key: password}
{{- end }}
{{- end -}}

{{- define "samegrain.mounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: config, mountPath: /config, readOnly: true}
- {name: own-certs, mountPath: /certs/own, readOnly: true}
{{- if ne (last .) "worker" }}
- {name: etcd-certs, mountPath: /certs/etcd, readOnly: true}
{{- end }}
{{- end -}}

{{- define "samegrain.volumes" -}}
{{- $name := include "samegrain.name" (first .) -}}
{{- $external := (first .).Values.etcd.external -}}
- {name: tmp, emptyDir: {}}
- name: config
  configMap: {name: {{ $name }}-{{ index . 1 }}}
{{ include "samegrain.certs" (list "own-certs" (last .)) }}
{{- if ne (index . 1) "worker" }}
{{ include "samegrain.certs" (list "etcd-certs" (ternary (printf "%s-etcd-client" $name) $external.tlsSecret (empty $external.endpoints))) }}
{{- end }}
{{- end -}}

{{/* The spec of a pod that runs one command as `admin`. Takes (list $ COMMAND RESTART_POLICY). */}}
{{- define "samegrain.chore" -}}
{{- $root := first . -}}
{{- $name := include "samegrain.name" $root -}}
{{ include "samegrain.pod" $root }}
automountServiceAccountToken: false
restartPolicy: {{ last . }}
{{- with pick $root.Values.idgen "nodeSelector" "tolerations" }}
{{ toYaml . }}
{{- end }}
containers:
  - name: samegrain
    {{- include "samegrain.container" (list $root) | nindent 4 }}
    {{- include "samegrain.choreResources" $root | nindent 4 }}
    command: {{ index . 1 | toJson | replace "$" "$$" }}
    env:
      {{- include "samegrain.env" (list $root "idgen") | nindent 6 }}
      - {name: SAMEGRAIN_SERVER, value: "{{ $name }}:{{ $root.Values.service.port }}"}
      - {name: SAMEGRAIN_CERTS, value: /certs/own}
    volumeMounts: {{- include "samegrain.mounts" (list $root "idgen") | nindent 6 }}
volumes: {{- include "samegrain.volumes" (list $root "idgen" (printf "%s-client-admin" $name)) | nindent 2 }}
{{- end -}}

{{/* The spec of a Job. Takes (list $ COMPONENT POD_SPEC). */}}
{{- define "samegrain.jobSpec" -}}
backoffLimit: 10
template:
  metadata:
    labels: {{- include "samegrain.selector" (initial .) | nindent 6 }}
  spec: {{- last . | nindent 4 }}
{{- end -}}

{{/*
A Job named after its content, with the same arguments. It runs again exactly when it changes and is never edited, so
it needs no hook, and works alike under Helm, `kubectl apply` and GitOps tools.
*/}}
{{- define "samegrain.job" -}}
{{- $spec := include "samegrain.jobSpec" . -}}
apiVersion: batch/v1
kind: Job
{{ include "samegrain.metadata" (append (initial .) (printf "%s-%s-%s" (include "samegrain.name" (first .)) (index . 1) (sha256sum $spec | trunc 8))) }}
spec: {{- $spec | nindent 2 }}
{{- end -}}
