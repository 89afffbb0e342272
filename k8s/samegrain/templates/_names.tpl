{{/* Short enough to leave room for every suffix: a CronJob's name may have 52 characters. */}}
{{- define "samegrain.name" -}}
{{- $name := ternary .Release.Name (printf "%s-samegrain" .Release.Name) (contains "samegrain" .Release.Name) -}}
{{- if gt (len $name) 36 -}}
{{ $name | trunc 29 }}-{{ $name | sha256sum | trunc 6 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end -}}

{{- define "samegrain.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- /* Helm reads a number in a values file as a float. */ -}}
{{ .Values.image.repository }}:{{ ternary (int64 $tag) $tag (kindIs "float64" $tag) }}
{{- end -}}

{{/* Takes (list $ COMPONENT). An empty component selects the whole release. */}}
{{- define "samegrain.selector" -}}
app.kubernetes.io/name: samegrain
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{/* Takes (list $ COMPONENT [NAME]). It ends inside `labels`, so that more can follow. */}}
{{- define "samegrain.metadata" -}}
{{- $root := first . -}}
{{- $component := index . 1 -}}
metadata:
  name: {{ if eq (len .) 3 }}{{ last . | quote }}{{ else }}{{ include "samegrain.name" $root }}{{ with $component }}-{{ . }}{{ end }}{{ end }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "samegrain.selector" (list $root $component) | nindent 4 }}
    app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}

{{- define "samegrain.kept" -}}
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
{{- end -}}

{{/* The bundled members' host names, with commas. */}}
{{- define "samegrain.etcdHosts" -}}
{{- $name := include "samegrain.name" . -}}
{{- range $n := until (int .Values.etcd.members) -}}
{{ if $n }},{{ end }}{{ $name }}-etcd-{{ $n }}.{{ $name }}-etcd.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end -}}

{{/* The flags that say which member this is. Takes (list $ POD_NAME). */}}
{{- define "samegrain.etcdIdentity" -}}
{{- $root := first . -}}
{{- $peers := list -}}
{{- range splitList "," (include "samegrain.etcdHosts" $root) -}}
{{- $peers = append $peers (printf "%s=https://%s:2380" (first (splitList "." .)) .) -}}
{{- end -}}
- --name={{ last . }}
- --initial-cluster={{ join "," $peers }}
- --initial-advertise-peer-urls=https://{{ last . }}.{{ include "samegrain.name" $root }}-etcd.{{ $root.Release.Namespace }}.svc:2380
{{- end -}}
