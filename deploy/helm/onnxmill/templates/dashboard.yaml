{{- if .Values.dashboard.enabled }}
{{- $name := include "onnxmill.name" . }}
{{- $own := printf "{namespace=%q, job=%q}" .Release.Namespace (print $name "-metrics") }}
{{- $source := dict "type" "prometheus" "uid" "${source}" }}
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "panels.yaml" | fromYamlArray }}
{{- $targets := list }}
{{- range $legend, $query := $panel.queries }}
{{- $targets = append $targets (dict "refId" (print "Q" (len $targets)) "legendFormat" $legend "expr" (replace "{}" $own $query)) }}
{{- end }}
{{- $place := dict "w" 12 "h" 8 "x" (mul 12 (mod $index 2)) "y" (mul 8 (div $index 2)) }}
{{- $panels = append $panels (dict "id" (add1 $index) "type" "timeseries" "title" $panel.title "gridPos" $place "datasource" $source "fieldConfig" (dict "defaults" (dict "unit" $panel.unit "min" 0)) "targets" $targets) }}
{{- end }}
{{- $variables := dict "list" (list (dict "name" "source" "type" "datasource" "query" "prometheus")) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "onnxmill.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  {{ .Release.Namespace }}-{{ $name }}.json: {{ dict "title" (print .Release.Namespace "/" $name) "schemaVersion" 39 "time" (dict "from" "now-6h" "to" "now") "templating" $variables "panels" $panels | toJson | quote }}
{{- end }}
