{{- if and .Values.service.headless (ne .Values.service.type "ClusterIP") }}
{{- fail "service.headless needs service.type ClusterIP." }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "onnxmill.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if .Values.service.headless }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "onnxmill.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ int .Values.service.port }}
      targetPort: grpc
      appProtocol: {{ if (include "onnxmill.access" . | fromYaml).secrets.tls }}tls{{ else }}kubernetes.io/h2c{{ end }}
