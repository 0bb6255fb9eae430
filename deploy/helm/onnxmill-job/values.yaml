# Each has an `input`, an `output`, and the `key` that the same command prints with --print-key.
# Each model gets a pod of its own.
models: []
# convert or optimize, and its flags, such as [-p, "@int4-gptq"].
command: convert
args: []
# How many models are converted at once.
parallelism: 10
# Further tries of a model after a failure that may pass. An eviction does not count.
retries: 3
# Until then, a second submission finds the finished Job.
ttlSecondsAfterFinished: 86400

image:
  repository: onnxmill
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:4b1e..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A pod has a thread for each whole CPU, and at least one.
cpu: 1500m
memory: 4Gi
scratch:
  # For the input, the output, and the values between pieces.
  size: 8Gi
  # With a class, each pod gets a volume of its own. Without, it uses the node's disk.
  storageClassName: ""
checkpoint:
  # A PersistentVolumeClaim that exists, which Jobs may share. Pods on several nodes need ReadWriteMany.
  # Without one, an evicted pod starts over.
  claimName: ""

# For the stores: an account that your cloud binds to a role, or variables from a secret.
serviceAccountName: ""
env: []
envFrom: []

# One of Kueue's local queues. The Job then waits until that admits it.
queueName: ""
# These ask the autoscalers to leave the pod's node alone.
podAnnotations:
  cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
  karpenter.sh/do-not-disrupt: "true"
podLabels: {}
# Set all three to null where the platform assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
runtimeClassName: ""
priorityClassName: ""
nodeSelector:
  kubernetes.io/arch: amd64
affinity: {}
tolerations: []
