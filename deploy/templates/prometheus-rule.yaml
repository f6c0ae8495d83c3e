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
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "tfmetrics.labels" .Values.labels | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
