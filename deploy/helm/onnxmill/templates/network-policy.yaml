{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "onnxmill.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "onnxmill.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # Probes come from the pod's own node, which no policy keeps out.
  ingress:
    {{- $test := dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "onnxmill-test" "app.kubernetes.io/instance" $.Release.Name)) }}
    {{- range $port, $peers := dict "grpc" (append (.clients | default list) $test) "metrics" .scrapers }}
    {{- /* A rule without peers would admit everyone. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
  egress:
    {{- toYaml .egress | nindent 4 }}
{{- end }}
{{- end }}
