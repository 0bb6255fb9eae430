{{- if .Values.prometheusRule.enabled }}
{{- $own := printf "namespace=%q, job=%q" .Release.Namespace (print (include "onnxmill.name" .) "-metrics") -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "onnxmill.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "onnxmill.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: onnxmill
      rules:
        - alert: OnnxmillFault
          expr: 'sum by (namespace, job, outcome) (increase(onnxmill_jobs_total{ {{- $own }}, outcome=~"WORKER_CRASHED|PASS_BROKE_MODEL|IO_ERROR|SERVER_DISK_FULL"}[15m])) > 0'
          labels: {severity: warning}
          annotations:
            summary: A job failed by a fault of the server or of its disk. The log has the cause.
        - alert: OnnxmillBusy
          expr: 'sum by (namespace, job) (rate(onnxmill_jobs_total{ {{- $own }}, outcome="BUSY"}[5m])) > 0'
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Jobs are refused steadily. Add replicas or scratch space.
        - alert: OnnxmillJobOutlastsDrain
          expr: 'max by (namespace, job) (onnxmill_oldest_job_seconds{ {{- $own -}} }) > {{ int .Values.drainSeconds }}'
          labels: {severity: info}
          annotations:
            summary: A rollout would start a running job over. Raise drainSeconds, or run such work as a Job.
{{- end }}
