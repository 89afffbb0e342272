{{- $name := include "samegrain.name" . }}
{{- /* The Prometheus Operator names each job after its Service. */}}
{{- $scope := printf "namespace='%s',job=~'%s-(idgen|router|coordinator|worker|etcd)'" .Release.Namespace $name }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "samegrain.metadata" (list $ "") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "samegrain.selector" (list $ "") | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 15s}
{{- end }}
{{- if .alerts }}
{{- $members := ternary (int $.Values.etcd.members) 0 (empty $.Values.etcd.external.endpoints) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "samegrain.metadata" (list $ "") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- $.Files.Get "files/alerts.yaml" | replace "SCOPE" $scope | replace "MEMBERS" (toString $members) | trim | nindent 2 }}
{{- end }}
{{- if .dashboard }}
{{- $panels := list }}
{{- range $n, $panel := ($.Files.Get "files/panels.yaml" | replace "SCOPE" $scope | fromYaml).panels }}
{{- $place := dict "x" (mul (mod $n 3) 8) "y" (mul (div $n 3) 8) "w" 8 "h" 8 }}
{{- $target := dict "refId" "A" "expr" .expr "legendFormat" .legend }}
{{- $fixed := dict "id" (add1 $n) "type" "timeseries" "datasource" (dict "type" "prometheus" "uid" "${source}") "gridPos" $place }}
{{- $panels = append $panels (merge $fixed (dict "title" .title "targets" (list $target) "fieldConfig" (dict "defaults" (dict "unit" .unit)))) }}
{{- end }}
{{- $title := printf "Samegrain: %s/%s" $.Release.Namespace $.Release.Name }}
---
apiVersion: v1
kind: ConfigMap
{{ include "samegrain.metadata" (list $ "dashboard") }}
    {{- merge (dict "grafana_dashboard" "1") .labels | toYaml | nindent 4 }}
data:
  {{ $.Release.Namespace }}-{{ $name }}.json: |
    {
      "uid": "samegrain-{{ sha256sum $title | trunc 12 }}",
      "title": {{ toJson $title }},
      "schemaVersion": 39,
      "time": {"from": "now-3h", "to": "now"},
      "refresh": "30s",
      "templating": {"list": [{"name": "source", "type": "datasource", "query": "prometheus"}]},
      "panels": {{ toJson $panels }}
    }
{{- end }}
{{- end }}
