# Any pod behind it forwards the calls that it does not serve. Coordinators are left out, being the ones that get busy.
apiVersion: v1
kind: Service
{{ include "samegrain.metadata" (list . "") }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "samegrain.selector" (list . "") | nindent 4 }}
    samegrain/front: "true"
  ports:
    - {name: tls, port: {{ .Values.service.port }}, targetPort: grpc}
