{{- $keys := list }}
{{- $outputs := list }}
{{- range .Values.models }}
{{- $keys = append $keys .key }}
{{- $outputs = append $outputs .output }}
{{- end }}
{{- if not $keys }}
{{- fail "There is nothing to convert. Give models a list, of which each has an input, an output and a key." }}
{{- end }}
{{- if ne (len (uniq $outputs)) (len $outputs) }}
{{- fail "Two models have the same output. Give each its own." }}
{{- end }}
{{- $key := ternary (first $keys) (join " " $keys | sha256sum) (eq (len $keys) 1) }}
{{- $cpu := toString .Values.cpu }}
{{- $threads := ternary (divf (trimSuffix "m" $cpu) 1000) $cpu (hasSuffix "m" $cpu) | float64 | floor | max 1 | min 64 }}
{{- $labels := dict "app.kubernetes.io/name" "onnxmill-job" "app.kubernetes.io/version" .Chart.AppVersion -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: onnxmill-{{ trunc 32 $key }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
    {{- with .Values.queueName }}
    kueue.x-k8s.io/queue-name: {{ quote . }}
    {{- end }}
spec:
  completionMode: Indexed
  completions: {{ len $keys }}
  parallelism: {{ min (len $keys) .Values.parallelism }}
  backoffLimitPerIndex: {{ int .Values.retries }}
  ttlSecondsAfterFinished: {{ int .Values.ttlSecondsAfterFinished }}
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # The model, the usage or the verdict: another try would end the same way.
      - action: FailIndex
        onExitCodes: {containerName: onnxmill, operator: In, values: [1, 2, 4]}
  template:
    metadata:
      labels:
        {{- merge $labels .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # They would add ONNXMILL_* variables, which is where the program looks for its flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
        {{- range $name, $id := .Values.podSecurityContext }}
        {{- if not (kindIs "invalid" $id) }}
        {{ $name }}: {{ int64 $id }}
        {{- end }}
        {{- end }}
      {{- range $name, $value := pick .Values "imagePullSecrets" "serviceAccountName" "runtimeClassName" "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- if $value }}
      {{- dict $name $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: onnxmill
          {{- with .Values.image }}
          image: {{ print .repository (ternary (print "@" .digest) (print ":" (.tag | default $.Chart.AppVersion)) (ne .digest "")) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          # The shell only picks this pod's model, and reads no value as a command.
          command:
            - sh
            - -c
            - |
              eval "input=\$INPUT_$JOB_COMPLETION_INDEX output=\$OUTPUT_$JOB_COMPLETION_INDEX"
              exec onnxmill "$0" "$input" -o "$output" "$@"
          # Kubernetes takes $$ for $.
          args:
            - {{ .Values.command }}
            - --if-changed
            {{- if .Values.checkpoint.claimName }}
            - --checkpoint-dir=/checkpoint
            {{- end }}
            {{- range .Values.args }}
            - {{ kindIs "string" . | ternary (toString .) (toJson .) | replace "$" "$$" | toJson }}
            {{- end }}
          env:
            - {name: TMPDIR, value: /scratch}
            - {name: ONNXMILL_THREADS, value: {{ quote $threads }}}
            {{- range $index, $model := .Values.models }}
            - {name: INPUT_{{ $index }}, value: {{ replace "$" "$$" $model.input | toJson }}}
            - {name: OUTPUT_{{ $index }}, value: {{ replace "$" "$$" $model.output | toJson }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          envFrom:
            {{- toYaml .Values.envFrom | nindent 12 }}
          resources:
            requests:
              cpu: {{ quote $cpu }}
              {{- if not .Values.scratch.storageClassName }}
              ephemeral-storage: {{ .Values.scratch.size }}
              {{- end }}
            limits:
              memory: {{ .Values.memory }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            {{- if .Values.checkpoint.claimName }}
            - {name: checkpoint, mountPath: /checkpoint}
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
        {{- with .Values.checkpoint.claimName }}
        - name: checkpoint
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
