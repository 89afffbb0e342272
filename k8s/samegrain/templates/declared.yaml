{{- if not .Values.restore.step }}
{{- $command := list "samegrain" "bootstrap" "declare" (dict "rules" .Values.rules "schemas" .Values.schemas "maps" .Values.maps | toJson) }}
{{ include "samegrain.job" (list . "declare" (include "samegrain.chore" (list . $command "OnFailure"))) }}
{{- end }}
