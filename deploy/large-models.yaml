# Values for models of up to 90 GiB. Each pod gets a volume of its own, so the node's disk may be small.
#
#   helm install onnxmill deploy/helm/onnxmill -f deploy/large-models.yaml
scratch:
  size: 200Gi
  # One of those that `kubectl get storageclass` lists, such as gp3 or premium-rwo.
  storageClassName: gp3
resources:
  requests:
    cpu: 4
  limits:
    memory: 16Gi
threadsPerJob: 2
drainSeconds: 3600
