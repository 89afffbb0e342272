# For three or more nodes. Make the two Secrets named here first, and set `image` and `s3.url`.
# `monitoring` needs the Prometheus Operator's CRDs, or the install fails; `worker.autoscaling` needs the metrics server.

idgen:
  replicas: 3
  resources:
    requests: {cpu: "1", memory: 256Mi}

router:
  replicas: 3
  resources:
    requests: {cpu: "1", memory: 512Mi}

coordinator:
  replicas: 2
  resources:
    requests: {cpu: "2", memory: 16Gi}
    limits: {memory: 16Gi}

worker:
  resources:
    requests: {cpu: "4", memory: 4Gi}
  autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 20}

etcd:
  members: 3
  resources:
    requests: {cpu: 500m, memory: 512Mi}

postgresql:
  external:
    urlSecret: samegrain-database

s3:
  url: s3://my-bucket/samegrain
  envSecret: samegrain-s3

monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
