# These defaults fit one small node. values-production.yaml is a starting point for real use.

image:
  repository: samegrain
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

# Every role takes the keys that idgen shows. `settings` are those of `samegrain serve ROLE --help`, with underscores.
idgen:
  replicas: 2
  settings: {} # datacenter, epoch and layout are fixed at the first start
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  env: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

router:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

coordinator:
  replicas: 1 # more than one needs s3.url
  resources:
    requests: {cpu: 200m, memory: 1Gi}
    limits: {memory: 8Gi}
  storage: {size: 32Gi, className: ""} # for job files, unless they are in S3

worker:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 512Mi} # one thread for each CPU requested, rounded up
    limits: {memory: 4Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 70}

settings: {} # for every role, such as log_level or otlp_endpoint
superusers: [] # principals that need no rule, besides `admin`
podAnnotations: {} # on the pods of the four roles
serviceAccountAnnotations: {} # on the coordinator's account, for a cloud identity that may use the bucket

# For every pod. On OpenShift, which assigns them, set all three to null.
podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

# The one address that clients need.
service:
  type: ClusterIP
  port: 7800
  annotations: {}

certificates:
  source: job # or certManager, or existing (you make the Secrets: docs/kubernetes.md lists them)
  days: 365 # each is renewed when a third of that is left
  hosts: [] # further names and addresses that plain stubs dial, such as a load balancer's
  issuerRef: {} # with certManager: your own issuer for services and clients, in place of a CA made for this release

# Each principal gets the Secret RELEASE-samegrain-client-NAME, or the one named by `secret`.
clients: []
# - name: billing

# Each is created once, so a later live change stands. A rule taken out of this list is revoked.
rules: []
# - {principal: billing, action: generate, resource: schemas/shop}
schemas: []
# - {name: shop}
maps: []
# - {name: tenants, shards: [a, b, c]}

etcd:
  members: 1 # or 3 or 5; fixed at install
  clusterState: new # existing, while a member that has lost its volume joins again: see docs/kubernetes.md
  image: quay.io/coreos/etcd:v3.5.34
  storage: {size: 8Gi, className: ""}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  external:
    endpoints: [] # HOST:PORTs. With any, no etcd is bundled.
    tlsSecret: "" # holds ca.crt, tls.crt and tls.key
    prefix: samegrain/
    user: ""
    passwordSecret: "" # holds `password`

postgresql:
  image: postgres:15-bookworm
  storage: {size: 16Gi, className: ""}
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 2Gi}
  external:
    urlSecret: "" # holds `url`. With it, no PostgreSQL is bundled.
    tlsSecret: "" # mounted at /certs/postgresql, for the URL's sslrootcert, sslcert and sslkey

s3:
  url: "" # s3://BUCKET/PREFIX
  envSecret: "" # holds AWS_* variables: keys, region, endpoint

# Databases and buckets that jobs may read and write directly, given a rule on connections/NAME: docs/connectors.md.
connections: []
# - {name: warehouse, urlSecret: warehouse-login} # the Secret holds `url`, or else the one named by `key`

networkPolicy:
  enabled: true
  clients: [] # NetworkPolicy peers that may call the services; none means anyone, who still needs a certificate
  scrapers: [] # likewise for the metrics ports

monitoring:
  serviceMonitor: false # this and `alerts` need the Prometheus Operator
  alerts: false
  dashboard: false # a ConfigMap for Grafana's sidecar
  labels: {}

# For restoring etcd: see docs/kubernetes.md. Any step stops the services that use it.
restore:
  step: "" # snapshot, then ceilings, then "" again
  id: "" # a new one for each restore, such as jan-02a
  program: etcdctl # etcdutl from etcd 3.6 on
