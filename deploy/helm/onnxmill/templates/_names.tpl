{{/* Short enough for the suffix "-metrics". */}}
{{- define "onnxmill.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-onnxmill") (contains "onnxmill" .Release.Name) -}}
{{- $name | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "onnxmill.selector" -}}
app.kubernetes.io/name: onnxmill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "onnxmill.labels" -}}
{{ include "onnxmill.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "onnxmill.metadata" -}}
name: {{ include "onnxmill.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "onnxmill.labels" . | nindent 2 }}
{{- end -}}
