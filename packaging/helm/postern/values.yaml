# docs/helm.md describes these values.

# Where you have pushed the image that `./dev image` makes.
image: ""
imagePullSecrets: []

# The gateway's config. A change rolls the gateways.
config:
  kubernetes:
    namespaces: {}

# Site policies, by name. A change reaches running pods.
policies: {}
# A ConfigMap of your own, with keys NAME.yaml, to use instead.
policyConfigMap: ""

# Secrets in the release's namespace. Their keys are files in /etc/postern/secrets/NAME/.
secrets: []

# How long a replaced gateway keeps its open connections.
drainSeconds: 600

node:
  stateDir: /var/lib/postern
  cniBinDir: /opt/cni/bin
  cniConfigDir: /etc/cni/net.d

gateway:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  priorityClassName: system-node-critical

metrics:
  enabled: true
  port: 9477

admission:
  replicas: 2
  # Admits governed pods that are privileged, or have hostPID, a hostPath or any capability.
  allowHostAccess: false
  # RuntimeClasses that give a pod a kernel of its own, in which it may have any capability.
  isolatedRuntimeClasses: []
  # A TLS Secret of your own and its CA in PEM, in place of those that the chart generates.
  tlsSecret: ""
  caBundle: ""
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
