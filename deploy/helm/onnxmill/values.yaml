image:
  # Where you pushed the image that the Dockerfile builds.
  repository: onnxmill
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:4b1e..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The number of workers follows from requests.cpu, and the memory of each from limits.memory. Two pods
# and a third for an upgrade fit two nodes of 2 CPUs and 8 GiB, such as EKS's m5.large.
resources:
  requests:
    cpu: 500m
  limits:
    memory: 2400Mi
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
# Whether a pod fails to start on a node whose kernel lacks Landlock or seccomp. Without them, a model
# that takes over its worker can read the key, the tokens and other jobs.
requireSandbox: true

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

# The chart makes the certificate and the token that you do not bring, and keeps them across upgrades.
# With this it makes neither, as behind a mesh that encrypts and knows the callers.
insecure: false
# The server rereads your own secrets when they change.
tls:
  # A secret with tls.crt and tls.key, such as cert-manager's.
  secretName: ""
  # Further host names for the chart's own certificate. A change makes a new authority.
  extraNames: []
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
  # As a HorizontalPodAutoscaler takes it.
  behavior: {}
# As a Deployment takes it. By default, a new pod is ready before an old one stops.
strategy: {}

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
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap, for Grafana's sidecar to find by these labels.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Set all three to null where the platform assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

# Further flags for the server, and entries for the pod as Kubernetes takes them.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# An account that exists. Its token is not mounted.
serviceAccountName: ""
runtimeClassName: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/arch: amd64
affinity: {}
tolerations: []
topologySpreadConstraints: []
