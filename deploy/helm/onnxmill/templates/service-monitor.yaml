{{- if .Values.serviceMonitor.enabled -}}
# A service of its own, so that a load balancer in front of the other one does not publish metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "onnxmill.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "onnxmill.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "onnxmill.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "onnxmill.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "onnxmill.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "onnxmill.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
