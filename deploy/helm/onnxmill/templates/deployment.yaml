{{- $sizing := include "onnxmill.sizing" . | fromYaml }}
{{- $secrets := (include "onnxmill.access" . | fromYaml).secrets -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "onnxmill.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- .Values.strategy | default (dict "rollingUpdate" (dict "maxUnavailable" 0)) | toYaml | nindent 4 }}
  selector:
    matchLabels:
      {{- include "onnxmill.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "onnxmill.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "onnxmill.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ $sizing.graceSeconds }}
      {{- range $key, $value := pick .Values "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: server
          {{- include "onnxmill.container" . | nindent 10 }}
          args:
            - --listen=0.0.0.0:50051
            - --health-listen=0.0.0.0:50052
            - --metrics-listen=0.0.0.0:9090
            - --workers={{ $sizing.workers }}
            - --threads={{ int .Values.threadsPerJob }}
            - --max-queue={{ int .Values.maxQueue }}
            - --worker-memory={{ $sizing.workerMemory }}
            - --quick-worker-memory={{ $sizing.quickWorkerMemory }}
            - --max-slow-transfers={{ $sizing.maxSlowTransfers }}
            - --require-sandbox={{ .Values.requireSandbox }}
            - --scratch-dir=/scratch
            - --scratch-budget={{ $sizing.scratchBudget }}
            - --drain-timeout={{ int .Values.drainSeconds }}s
            {{- range $name, $value := .Values.jobLimits }}
            - --{{ kebabcase $name }}={{ kindIs "string" $value | ternary $value (int64 $value) }}
            {{- end }}
            {{- if $secrets.tls }}
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
            {{- end }}
            {{- if get $secrets "client-ca" }}
            - --tls-client-ca=/secrets/client-ca/ca.crt
            {{- end }}
            {{- if $secrets.tokens }}
            - --token-file=/secrets/tokens/tokens
            {{- end }}
            {{- if .Values.tokens.allowPlaintext }}
            - --allow-plaintext-token
            {{- end }}
            {{- if .Values.insecure }}
            - --insecure
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9090}
          # The kubelet's probes speak no TLS, so they have a port of their own.
          startupProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: {{ $sizing.sleepSeconds }}}
          resources:
            {{- $storage := dict "ephemeral-storage" $sizing.ephemeralStorage }}
            {{- deepCopy .Values.resources | merge (dict "requests" $storage "limits" (deepCopy $storage)) | toYaml | nindent 12 }}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /secrets/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: scratch
          {{- if .Values.scratch.storageClassName }}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: {{ .Values.scratch.storageClassName | quote }}
                resources:
                  requests:
                    storage: {{ .Values.scratch.size }}
          {{- else }}
          emptyDir:
            sizeLimit: {{ .Values.scratch.size }}
          {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret:
            secretName: {{ $secret | quote }}
            {{- if eq $name "client-ca" }}
            # The authority's own key may be in the same secret.
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
