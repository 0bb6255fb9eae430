{{/* The secrets that the server reads, and which of them the chart makes, as YAML. */}}
{{- define "onnxmill.access" -}}
{{- $tls := .Values.tls -}}
{{- $tokens := .Values.tokens -}}
{{- $own := print (include "onnxmill.name" .) "-server" -}}
{{- $makesCertificate := not (or $tls.secretName .Values.insecure $tokens.allowPlaintext) -}}
{{- $makesToken := not (or $tokens.secretName .Values.insecure $tls.clientCaSecretName) -}}
{{- if and $tls.clientCaSecretName (not $tls.secretName) (not $makesCertificate) -}}
{{- fail "tls.clientCaSecretName needs TLS. Set tls.secretName, or drop insecure and tokens.allowPlaintext." -}}
{{- end -}}
makesCertificate: {{ $makesCertificate }}
makesToken: {{ $makesToken }}
secrets:
  tls: {{ ternary $own $tls.secretName $makesCertificate | quote }}
  client-ca: {{ $tls.clientCaSecretName | quote }}
  tokens: {{ ternary $own $tokens.secretName $makesToken | quote }}
{{- end -}}
