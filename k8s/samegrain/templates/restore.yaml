{{- $name := include "samegrain.name" . }}
{{- if eq .Values.restore.step "ceilings" }}
{{ include "samegrain.job" (list . "ceilings" (include "samegrain.chore" (list . (list "samegrain" "cluster" "raise-ceilings") "OnFailure"))) }}
{{- else if and .Values.restore.step (not .Values.etcd.external.endpoints) }}
{{- $id := required "restore.step=snapshot needs restore.id: a name that no earlier restore has had" .Values.restore.id }}
{{- range $n := until (int .Values.etcd.members) }}
---
# etcd's image has no shell, so Samegrain's does the waiting and the moving. A bad snapshot replaces nothing.
apiVersion: v1
kind: Pod
{{ include "samegrain.metadata" (list $ "restore" (printf "%s-restore-%d-%s" $name $n $id)) }}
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
      command:
        - sh
        - -ec
        - |
          if [ -e /data/restores/{{ $id }} ]; then
            echo "This member has been restored as {{ $id }} before: start again with a new restore.id." >&2
            exit 1
          fi
          rm -rf /data/restored
          until [ -e /tmp/snapshot ]; do sleep 1; done
          sleep 1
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
        # A new token makes a new cluster ID, so that restored members and others refuse each other.
        - --initial-cluster-token={{ $name }}-{{ $id }}
        {{- include "samegrain.etcdIdentity" (list $ (printf "%s-etcd-%d" $name $n)) | nindent 8 }}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
  containers:
    - name: swap
      {{- include "samegrain.container" (list $) | nindent 6 }}
      {{- include "samegrain.choreResources" $ | nindent 6 }}
      command:
        - sh
        - -ec
        - cd /data; mkdir -p restores/{{ $id }} etcd; rm -rf replaced; mv etcd replaced; mv restored etcd; sync .
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - {name: tmp, emptyDir: {}}
    - name: data
      persistentVolumeClaim: {claimName: data-of-{{ $.Values.etcd.members }}-{{ $name }}-etcd-{{ $n }}}
{{- end }}
{{- end }}
