{{- if not .Values.postgresql.external.urlSecret }}
{{- $name := include "samegrain.name" . }}
{{- $component := list . "postgresql" }}
{{- $user := int64 (.Values.podSecurityContext | default dict).runAsUser }}
apiVersion: v1
kind: ConfigMap
{{ include "samegrain.metadata" $component }}
data:
  start: | {{- .Files.Get "files/start-postgresql" | trim | nindent 4 }}
  # There are no passwords. Over the network only a certificate named samegrain, from the stores' CA, gets in.
  pg_hba.conf: |
    local all all trust
    hostssl samegrain samegrain all cert
  {{- with $user }}
  # initdb needs its user to have a name. OpenShift gives one to the user that it assigns.
  passwd: |
    postgres:x:{{ . }}:{{ . }}::/tmp:/bin/sh
  {{- end }}
---
apiVersion: v1
kind: Service
{{ include "samegrain.metadata" $component }}
spec:
  selector: {{- include "samegrain.selector" $component | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "samegrain.metadata" $component }}
spec:
  serviceName: {{ $name }}-postgresql
  replicas: 1
  selector:
    matchLabels: {{- include "samegrain.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "samegrain.selector" $component | nindent 8 }}
    spec:
      {{- include "samegrain.pod" . | nindent 6 }}
      {{- include "samegrain.placement" $component | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgresql
          {{- include "samegrain.container" (list . .Values.postgresql.image) | nindent 10 }}
          # Not process 1, where PostgreSQL would take the death of any orphan for a crash. SIGINT is its fast stop.
          command: [bash, -c, "set -m; sh /config/start & trap 'kill -INT $!; wait $!' TERM INT; wait $!"]
          env:
            - {name: PGDATA, value: /data/postgresql}
            - {name: PGHOST, value: /tmp}
            {{- with .Values.postgresql.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: postgresql, containerPort: 5432}
          resources: {{- toYaml .Values.postgresql.resources | nindent 12 }}
          readinessProbe:
            exec:
              # PostgreSQL reads a renewed certificate only when it is told to.
              command:
                - sh
                - -ec
                - pg_isready; cmp -s /certs/tls.crt /tmp/loaded || { cat /certs/tls.crt >/tmp/loaded; pg_ctl reload; }
            periodSeconds: 5
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            {{- if $user }}
            - {name: config, mountPath: /etc/passwd, subPath: passwd, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: {{ $name }}-postgresql}
        {{- include "samegrain.certs" (list "certs" (printf "%s-postgresql" $name)) | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "samegrain.claim" .Values.postgresql.storage | nindent 8 }}
{{- end }}
