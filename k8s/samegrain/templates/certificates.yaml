{{- $name := include "samegrain.name" . }}
{{- $component := list . "certificates" }}
{{- $certificates := (include "samegrain.certificates" . | fromYaml).certificates }}
{{- $authorities := list }}
{{- $secrets := list }}
{{- range $certificates }}
{{- $authorities = append $authorities .authority | uniq }}
{{- end }}
{{- range $certificates }}
{{- if or (has .secret $secrets) (has .secret $authorities) }}
{{- fail (printf "two certificates would share the Secret %s: `admin` is always made, and a client may name its own `secret`" .secret) }}
{{- end }}
{{- $secrets = append $secrets .secret }}
{{- end }}

{{- if eq .Values.certificates.source "job" }}
{{- range concat $authorities $secrets }}
---
# Empty here, and filled by the job, which therefore needs no right to create Secrets or to read any other.
apiVersion: v1
kind: Secret
{{ include "samegrain.metadata" (append $component .) }}
  {{- if has . $authorities }}{{ include "samegrain.kept" $ | nindent 2 }}{{ end }}
type: Opaque
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "samegrain.metadata" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "samegrain.metadata" $component }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ concat $authorities $secrets | toJson }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "samegrain.metadata" $component }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-certificates}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-certificates, namespace: {{ .Release.Namespace | quote }}}
---
{{- $job := append $component (include "samegrain.certificatesPod" (list . $certificates)) }}
{{ include "samegrain.job" $job }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "samegrain.metadata" $component }}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- include "samegrain.jobSpec" $job | nindent 6 }}

{{- else if eq .Values.certificates.source "certManager" }}
{{- $issuers := dict }}
{{- with .Values.certificates.issuerRef }}{{ $_ := set $issuers (printf "%s-ca" $name) . }}{{ end }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "samegrain.metadata" $component }}
spec:
  selfSigned: {}
{{- range $authorities }}
{{- if not (hasKey $issuers .) }}
{{- $_ := set $issuers . (dict "name" .) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "samegrain.metadata" (append $component .) }}
spec:
  secretName: {{ . }}
  secretTemplate:
    labels: {{- include "samegrain.selector" $component | nindent 6 }}
  commonName: {{ . }}
  isCA: true
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-certificates}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "samegrain.metadata" (append $component .) }}
spec:
  ca: {secretName: {{ . }}}
{{- end }}
{{- end }}
{{- range $certificates }}
{{- $hosts := dict "dnsNames" list "ipAddresses" list }}
{{- range .hosts }}
{{- $kind := ternary "ipAddresses" "dnsNames" (regexMatch "^[0-9.]+$|:" .) }}
{{- $_ := set $hosts $kind (append (get $hosts $kind) .) }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "samegrain.metadata" (append $component .secret) }}
spec:
  secretName: {{ .secret | quote }}
  secretTemplate:
    labels: {{- include "samegrain.selector" $component | nindent 6 }}
  commonName: {{ .name | quote }}
  duration: {{ mul $.Values.certificates.days 24 }}h0m0s
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  usages: [digital signature, client auth{{ if .hosts }}, server auth{{ end }}]
  {{- range $kind, $names := $hosts }}{{ if $names }}
  {{ $kind }}: {{ toJson $names }}
  {{- end }}{{ end }}
  issuerRef: {{ get $issuers .authority | toJson }}
{{- end }}
{{- end }}
