image:
  # Where you pushed the image that the Dockerfile builds.
  repository: onnxmill
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The number of workers follows from requests.cpu, and the memory of each from limits.memory.
resources:
  requests:
    cpu: 2
  limits:
    memory: 4Gi
# A pod has one worker for each of this many CPUs, and at least one.
threadsPerJob: 1
# Jobs that a pod admits beyond its workers, whether they upload, wait or download.
maxQueue: 16
# Further jobs that it admits while their transfers are slow.
maxSlowTransfers: 32
# The memory of one more worker, for small jobs that run no model. With "0Mi", there is none.
quickWorkerMemory: 256Mi
# The share of the remaining memory that workers may allocate. The rest is for what their limit does not
# count, since one process out of memory ends the whole container.
workerMemoryPercent: 80
# Whether a pod fails to start on a node whose kernel lacks Landlock or seccomp.
requireSandbox: false

scratch:
  # Jobs may use 90% of it. Each reserves twice the size of its input. The default fits a small node's
  # disk; deploy/large-models.yaml takes a volume.
  size: 8Gi
  # With a class, each pod gets a volume of its own. Without, it uses the node's disk.
  storageClassName: ""

# How long a stopping pod lets its jobs finish. The grace period follows from it.
drainSeconds: 300

# The server's limits on a job, as its flags take them: maxUpload, maxOutput, maxFiles,
# maxGraphBytes, maxNodes, maxPasses, jobTimeout, stallTimeout and minTransferRate.
jobLimits: {}

# The secrets are yours to create. The server rereads them when they change.
tls:
  # A secret with tls.crt and tls.key. Turns TLS on.
  secretName: ""
  # A secret with ca.crt. Clients then need a certificate that it signed.
  clientCaSecretName: ""
tokens:
  # A secret whose key `tokens` has TOKEN or NAME: TOKEN on each line. Clients then need one of them.
  secretName: ""
  # Allows tokens without TLS, for a network that a mesh or a proxy encrypts.
  allowPlaintext: false

service:
  type: ClusterIP
  port: 50051
  # Gives each pod's address to DNS, for a proxy that balances by itself.
  headless: false
  annotations: {}

# Used when autoscaling is off.
replicaCount: 2
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  targetCpuPercent: 60
  # Further metrics, as a HorizontalPodAutoscaler takes them.
  extraMetrics: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: true
  # Who may call the service, as NetworkPolicy peers. The default is the release's namespace.
  clients:
    - podSelector: {}
  # Who may read the metrics. The default is any pod of the cluster.
  scrapers:
    - namespaceSelector: {}
  # The server connects to nothing. A sidecar may need rules here.
  egress: []

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Set all three to null where the platform assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/arch: amd64
affinity: {}
tolerations: []
topologySpreadConstraints: []
