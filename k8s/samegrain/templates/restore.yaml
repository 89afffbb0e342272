{{- $name := include "samegrain.name" . }}
{{- if eq .Values.restore.step "ceilings" }}
{{ include "samegrain.job" (list . "ceilings" (include "samegrain.chore" (list . (list "samegrain" "cluster" "raise-ceilings") "OnFailure"))) }}
{{- else if and .Values.restore.step (not .Values.etcd.external.endpoints) }}
{{- range $n := until (int .Values.etcd.members) }}
---
# etcd's image has no shell, so Samegrain's does the waiting and the moving. A bad snapshot replaces nothing.
apiVersion: v1
kind: Pod
{{ include "samegrain.metadata" (list $ "restore" (printf "%s-restore-%d" $name $n)) }}
spec:
  {{- include "samegrain.pod" $ | nindent 2 }}
  {{- with pick $.Values.etcd "nodeSelector" "tolerations" }}{{ toYaml . | nindent 2 }}{{ end }}
  automountServiceAccountToken: false
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  initContainers:
    - name: receive
      {{- include "samegrain.container" (list $) | nindent 6 }}
      {{- include "samegrain.choreResources" $ | nindent 6 }}
      command: [sh, -ec, "rm -rf /data/restored; until [ -e /tmp/snapshot ]; do sleep 1; done; sleep 1"]
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
    - name: unpack
      {{- include "samegrain.container" (list $ $.Values.etcd.image) | nindent 6 }}
      {{- include "samegrain.choreResources" $ | nindent 6 }}
      command:
        - {{ $.Values.restore.program }}
        - snapshot
        - restore
        - /tmp/snapshot
        - --data-dir=/data/restored
        {{- include "samegrain.etcdIdentity" (list $ (printf "%s-etcd-%d" $name $n)) | nindent 8 }}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
  containers:
    - name: swap
      {{- include "samegrain.container" (list $) | nindent 6 }}
      {{- include "samegrain.choreResources" $ | nindent 6 }}
      command: [sh, -ec, "cd /data; rm -rf replaced; mkdir -p etcd; mv etcd replaced; mv restored etcd; sync ."]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - {name: tmp, emptyDir: {}}
    - name: data
      persistentVolumeClaim: {claimName: data-of-{{ $.Values.etcd.members }}-{{ $name }}-etcd-{{ $n }}}
{{- end }}
{{- end }}
