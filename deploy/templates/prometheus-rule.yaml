{{- if .Values.rules.enabled }}
{{- $spec := .Files.Get "prometheus/rules.yml" | fromYaml }}
{{- $docs := trimSuffix "/" .Values.rules.docsUrl }}
{{- range (first $spec.groups).rules }}
{{- with .annotations }}
{{- $_ := set . "runbook_url" (trimPrefix "docs" .runbook_url | print $docs) }}
{{- end }}
{{- end }}
{{- $group := first $spec.groups }}
{{- range $model, $seconds := .Values.rules.latencyObjectives }}
{{- $rule := dict "record" "tfmetrics:call_p99_objective:seconds" "expr" (printf "vector(%v)" $seconds) "labels" (dict "model" $model) }}
{{- $_ := set $group "rules" (prepend $group.rules $rule) }}
{{- end }}
{{- range .Values.rules.requestObjectives }}
{{- with omit . "run" "route" "seconds" }}
{{- fail (printf "rules.requestObjectives takes run, route and seconds, not %s" (keys . | sortAlpha | join ", ")) }}
{{- end }}
{{- if le (float64 .seconds) 0.0 }}
{{- fail "each of rules.requestObjectives needs seconds, as a number above 0" }}
{{- end }}
{{- $labels := dict }}
{{- range $name, $value := omit . "seconds" }}
{{- $_ := set $labels $name (toString $value) }}
{{- end }}
{{- $rule := dict "record" "tfmetrics:request_p99_objective:seconds" "expr" (printf "vector(%v)" .seconds) "labels" $labels }}
{{- $_ := set $group "rules" (prepend $group.rules $rule) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tfmetrics.labels" .Values.labels | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
