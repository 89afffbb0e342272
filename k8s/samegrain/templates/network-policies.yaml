{{- define "samegrain.admit" -}}
{{- $root := first . -}}
- ports: [{port: {{ index . 1 }}, protocol: TCP}]
  from:
    - podSelector:
        matchLabels: {{- include "samegrain.selector" (list $root "") | nindent 10 }}
        {{- with last . }}
        matchExpressions:
          - {key: app.kubernetes.io/component, operator: In, values: {{ toJson . }}}
        {{- end }}
{{- end -}}

{{- if .Values.networkPolicy.enabled }}
{{- $components := list "idgen" "router" "coordinator" "worker" }}
{{- if not .Values.etcd.external.endpoints }}{{ $components = append $components "etcd" }}{{ end }}
{{- if not .Values.postgresql.external.urlSecret }}{{ $components = append $components "postgresql" }}{{ end }}
{{- range $components }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "samegrain.metadata" (list $ .) }}
spec:
  podSelector:
    matchLabels: {{- include "samegrain.selector" (list $ .) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq . "postgresql" }}
    {{- include "samegrain.admit" (list $ 5432 (list "router" "coordinator")) | nindent 4 }}
    {{- else }}
    - ports: [{port: metrics, protocol: TCP}]
      {{- with $.Values.networkPolicy.scrapers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- if eq . "etcd" }}
    {{- include "samegrain.admit" (list $ 2379 (list "idgen" "router" "coordinator" "etcd" "declare" "ceilings")) | nindent 4 }}
    {{- include "samegrain.admit" (list $ 2380 (list "etcd")) | nindent 4 }}
    {{- else if has . (list "idgen" "router" "coordinator") }}
    {{- include "samegrain.admit" (list $ 7800 list) | nindent 4 }}
    - ports: [{port: 7800, protocol: TCP}]
      {{- with $.Values.networkPolicy.clients }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
