{{- /* The chart has no certificate that the user's authority signed. */}}
{{- if not .Values.tls.clientCaSecretName }}
{{- $name := include "onnxmill.name" . -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ .Release.Namespace | quote }}
  # Not the server's labels, by which the service would send it calls.
  labels:
    app.kubernetes.io/name: onnxmill-test
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "onnxmill.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: convert
      {{- include "onnxmill.container" . | nindent 6 }}
      command: [sh, -ec]
      args:
        - |
          {{- if .Values.tls.secretName }}
          if [ -s /own/ca.crt ]; then export ONNXMILL_TLS_CA=/own/ca.crt; fi
          {{- end }}
          {{- if .Values.tokens.secretName }}
          ONNXMILL_TOKEN=`awk 'NF && !/^ *#/ {print $NF; exit}' /own/tokens | tr -d '\r'`
          export ONNXMILL_TOKEN
          {{- end }}
          # y = Mul(Identity(x), w)
          echo CAg6XgoSCgF4EgFhIghJZGVudGl0eToAChAKAWEKAXcSAXkiA011bDoAEgFnKhEIAhABIggAAAA/AAAAQEIBd1oPCgF4EgoKCAgBEgQKAggCYg8KAXkSCgoICAESBAoCCAJCBAoAEBE= | base64 -d >/tmp/model.onnx
          onnxmill convert /tmp/model.onnx -o /tmp/simple.onnx -p simplify --verify --timeout 2m
      envFrom:
        - secretRef: {name: {{ $name }}-client}
      resources:
        requests: {cpu: 50m}
        limits: {memory: 256Mi}
      volumeMounts:
        - {name: client, mountPath: /etc/onnxmill}
        - {name: own, mountPath: /own}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: client
      secret: {secretName: {{ $name }}-client}
    - name: own
      projected:
        sources:
          {{- range $key, $secret := dict "ca.crt" .Values.tls.secretName "tokens" .Values.tokens.secretName }}
          {{- if $secret }}
          - secret: {name: {{ quote $secret }}, optional: true, items: [{key: {{ $key }}, path: {{ $key }}}]}
          {{- end }}
          {{- end }}
    - name: tmp
      emptyDir: {sizeLimit: 16Mi}
{{- end }}
