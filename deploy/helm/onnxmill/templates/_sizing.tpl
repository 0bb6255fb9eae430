{{/* A Kubernetes quantity, such as 1500m or 1.5Gi, in thousandths. */}}
{{- define "onnxmill.milli" -}}
{{- $units := dict "m" 0.001 "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit) 1000 | int64 -}}
{{- end -}}

{{/* Every figure that follows from the pod's own values, as YAML. Sizes are in MiB. */}}
{{- define "onnxmill.sizing" -}}
{{- $milliMiB := 1048576000 -}}
{{- $milliCpu := include "onnxmill.milli" .Values.resources.requests.cpu -}}
{{- $memory := div (include "onnxmill.milli" .Values.resources.limits.memory) $milliMiB -}}
{{- $scratch := div (include "onnxmill.milli" .Values.scratch.size) $milliMiB -}}

{{- $workers := max 1 (div $milliCpu (mul 1000 .Values.threadsPerJob)) -}}
{{- $serverMemory := add 64 (mul 10 (add $workers .Values.maxQueue)) -}}
{{- $needed := add $serverMemory (mul 256 $workers) -}}
{{- if lt $memory $needed -}}
{{- fail (printf "resources.limits.memory is %dMi, but the server needs %dMi, and each of %d workers at least 256Mi. Raise it to %dMi, or lower resources.requests.cpu or maxQueue." $memory $serverMemory $workers $needed) -}}
{{- end -}}
{{- if lt $scratch 64 -}}
{{- fail (printf "scratch.size is %v, which is too small for any job. Give at least 64Mi." .Values.scratch.size) -}}
{{- end -}}

{{- $slow := int .Values.maxSlowTransfers -}}
{{- $quick := div (include "onnxmill.milli" .Values.quickWorkerMemory) $milliMiB -}}
{{- $extras := add (mul 4 $slow) $quick (ternary 10 0 (gt $quick 0)) -}}
{{- if lt $memory (add $needed $extras) -}}
{{- $slow = 0 -}}
{{- $quick = 0 -}}
{{- $extras = 0 -}}
{{- end -}}

{{- $sleep := 5 -}}
workers: {{ $workers }}
workerMemory: {{ max 256 (div (mul .Values.workerMemoryPercent (sub $memory (add $serverMemory $extras))) (mul 100 $workers)) }}MiB
quickWorkerMemory: {{ $quick }}MiB
maxSlowTransfers: {{ $slow }}
scratchBudget: {{ div (mul $scratch 9) 10 }}MiB
# The container's log counts too.
ephemeralStorage: {{ add 256 (ternary 0 $scratch (ne .Values.scratch.storageClassName "")) }}Mi
# New connections still arrive while the pod leaves the service's endpoints.
sleepSeconds: {{ $sleep }}
graceSeconds: {{ add $sleep .Values.drainSeconds 10 | quote }}
{{- end -}}
