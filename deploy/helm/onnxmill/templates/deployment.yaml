{{- $sizing := include "onnxmill.sizing" . | fromYaml }}
{{- $tls := .Values.tls }}
{{- $tokens := .Values.tokens }}
{{- if and $tls.clientCaSecretName (not $tls.secretName) }}
{{- fail "tls.clientCaSecretName needs TLS. Set tls.secretName too." }}
{{- end }}
{{- if and $tokens.secretName (not $tls.secretName) (not $tokens.allowPlaintext) }}
{{- fail "Tokens would cross the network in plaintext. Set tls.secretName, or tokens.allowPlaintext." }}
{{- end }}
{{- $secrets := dict "tls" $tls.secretName "client-ca" $tls.clientCaSecretName "tokens" $tokens.secretName -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "onnxmill.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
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
      automountServiceAccountToken: false
      # They would add ONNXMILL_* variables, which is where the server looks for its flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $sizing.graceSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        {{- range $key, $id := .Values.podSecurityContext }}
        {{- if not (kindIs "invalid" $id) }}
        {{ $key }}: {{ int64 $id }}
        {{- end }}
        {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: server
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
            {{- if .Values.requireSandbox }}
            - --require-sandbox
            {{- end }}
            - --scratch-dir=/scratch
            - --scratch-budget={{ $sizing.scratchBudget }}
            - --drain-timeout={{ int .Values.drainSeconds }}s
            {{- range $name, $value := .Values.jobLimits }}
            - --{{ kebabcase $name }}={{ kindIs "string" $value | ternary $value (int64 $value) }}
            {{- end }}
            {{- if $tls.secretName }}
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
            {{- end }}
            {{- if $tls.clientCaSecretName }}
            - --tls-client-ca=/secrets/client-ca/ca.crt
            {{- end }}
            {{- if $tokens.secretName }}
            - --token-file=/secrets/tokens/tokens
            {{- end }}
            {{- if $tokens.allowPlaintext }}
            - --allow-plaintext-token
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /secrets/{{ $name }}, readOnly: true}
            {{- end }}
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
