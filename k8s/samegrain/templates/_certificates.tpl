{{/*
Every certificate of the release, as YAML. `authority` is the Secret of the CA that signs it. The stores have a CA of
their own, so that no user's certificate opens them.
*/}}
{{- define "samegrain.certificates" -}}
{{- $name := include "samegrain.name" . -}}
{{- $services := printf "%s-ca" $name -}}
{{- $stores := printf "%s-stores-ca" $name -}}
certificates:
{{- range $role := list "idgen" "router" "coordinator" }}
  - secret: {{ $name }}-{{ $role }}
    authority: {{ $services }}
    name: service:{{ $role }}
    hosts:
      {{- $hosts := concat (list "samegrain" "localhost" "127.0.0.1") $.Values.certificates.hosts }}
      {{- range list $name (printf "%s-%s" $name $role) }}
      {{- $within := printf "%s.%s" . $.Release.Namespace }}
      {{- $hosts = concat $hosts (list . $within (printf "%s.svc" $within) (printf "%s.svc.cluster.local" $within)) }}
      {{- end }}
      {{- uniq $hosts | toYaml | nindent 6 }}
{{- end }}
  - {secret: {{ $name }}-worker, authority: {{ $services }}, name: "service:worker", hosts: [localhost]}
{{- range prepend .Values.clients (dict "name" "admin") }}
  - secret: {{ .secret | default (printf "%s-client-%s" $name (regexReplaceAll "[^a-z0-9]+" (lower .name) "-" | trimAll "-")) | quote }}
    authority: {{ $services }}
    name: {{ .name | quote }}
{{- end }}
{{- if not .Values.etcd.external.endpoints }}
  - {secret: {{ $name }}-etcd, authority: {{ $stores }}, name: etcd, hosts: [localhost, {{ include "samegrain.etcdHosts" . }}]}
  - {secret: {{ $name }}-etcd-client, authority: {{ $stores }}, name: etcd-client}
{{- end }}
{{- if not .Values.postgresql.external.urlSecret }}
  - {secret: {{ $name }}-postgresql, authority: {{ $stores }}, name: postgresql, hosts: [{{ $name }}-postgresql]}
  - {secret: {{ $name }}-postgresql-client, authority: {{ $stores }}, name: samegrain}
{{- end }}
{{- end -}}

{{/* The pod that fills and renews them. Takes (list $ CERTIFICATES). */}}
{{- define "samegrain.certificatesPod" -}}
{{- $root := first . -}}
{{ include "samegrain.pod" $root }}
serviceAccountName: {{ include "samegrain.name" $root }}-certificates
restartPolicy: OnFailure
{{- with pick $root.Values.idgen "nodeSelector" "tolerations" }}
{{ toYaml . }}
{{- end }}
containers:
  - name: certificates
    {{- include "samegrain.container" (list $root) | nindent 4 }}
    {{- include "samegrain.choreResources" $root | nindent 4 }}
    args: [bootstrap, certificates, --days={{ $root.Values.certificates.days }}, {{ last . | toJson | replace "$" "$$" | toJson }}]
{{- end -}}
