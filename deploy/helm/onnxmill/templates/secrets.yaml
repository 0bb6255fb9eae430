{{- $access := include "onnxmill.access" . | fromYaml }}
{{- $name := include "onnxmill.name" . }}
{{- $host := print $name "." .Release.Namespace ".svc" }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print $name "-server")).data | default dict }}
{{- $server := dict }}
{{- $client := dict "ONNXMILL_SERVER" (print $host ":" (int .Values.service.port) | b64enc) }}

{{- if $access.makesCertificate }}
{{- $names := concat (list $host $name (trimSuffix ".svc" $host) (print $host ".cluster.local") "localhost") .Values.tls.extraNames }}
{{- $server = pick $old "names" "ca.crt" "tls.crt" "tls.key" }}
{{- if ne (get $server "names") (join " " $names | b64enc) }}
{{- /* The authority's key is not kept, so it signs nothing else. */}}
{{- $authority := genCA "onnxmill authority" 3650 }}
{{- $pair := genSignedCert "onnxmill" (list "127.0.0.1") $names 3650 $authority }}
{{- $server = dict "names" (join " " $names | b64enc) "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $_ := set $client "ca.crt" (get $server "ca.crt") }}
{{- $_ := set $client "ONNXMILL_TLS_CA" (b64enc "/etc/onnxmill/ca.crt") }}
{{- else if $access.secrets.tls }}
{{- $_ := set $client "ONNXMILL_TLS" (b64enc "true") }}
{{- else if $access.secrets.tokens }}
{{- $_ := set $client "ONNXMILL_ALLOW_PLAINTEXT_TOKEN" (b64enc "true") }}
{{- end }}

{{- if $access.makesToken }}
{{- $token := get $old "tokens" | default (randAlphaNum 43 | b64enc) }}
{{- $_ := set $server "tokens" $token }}
{{- $_ := set $client "ONNXMILL_TOKEN" $token }}
{{- end }}

{{- range $role, $data := dict "server" $server "client" $client }}
{{- if $data }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "onnxmill.labels" $ | nindent 4 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
