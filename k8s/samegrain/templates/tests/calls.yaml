{{- $script := `samegrain cluster status
samegrain id next samegrain helm-test
samegrain route list
samegrain dataset list
printf 'name\nAda Lovelace\nAda Lovelace.\nAlan Turing\n' >people.csv
samegrain dedupe people.csv --on name --scorer jaro --threshold 0.9 -o out.csv
cut -d, -f2 out.csv | xargs | grep -x 'cluster_id 1 1 2'` }}
apiVersion: v1
kind: Pod
{{ include "samegrain.metadata" (list . "test") }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec: {{- include "samegrain.chore" (list . (list "sh" "-exc" $script) "Never") | nindent 2 }}
