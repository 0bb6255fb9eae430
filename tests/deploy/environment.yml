# The programs that the deployment tests run. `make` installs them into .deps/deploy.
name: onnxmill-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - coredns=1
  - etcd=3
  - grpcurl=1.9
  - kubernetes-client=1.34
  - kubernetes-helm=4
  - kubernetes-server=1.34
  - nginx=1
