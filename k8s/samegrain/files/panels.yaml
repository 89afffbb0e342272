# The dashboard's panels, three to a row. The chart fills in the label matchers that select its own release.
panels:
  - title: Calls
    expr: sum by (method) (rate(samegrain_rpc_seconds_count{SCOPE}[2m]))
    legend: "{{method}}"
    unit: reqps
  - title: Failed calls
    expr: sum by (code) (rate(samegrain_rpc_seconds_count{SCOPE,code!='OK'}[2m]))
    legend: "{{code}}"
    unit: reqps
  - title: Latency, 99th percentile
    expr: histogram_quantile(0.99, sum by (method, le) (rate(samegrain_rpc_seconds_bucket{SCOPE}[5m])))
    legend: "{{method}}"
    unit: s
  - title: IDs issued
    expr: sum by (pod) (rate(samegrain_ids_issued_total{SCOPE}[2m]))
    legend: "{{pod}}"
    unit: ops
  - title: ID reserve without etcd
    expr: samegrain_ids_reserve_seconds{SCOPE}
    legend: "{{pod}}"
    unit: s
  - title: Keys routed by routers
    expr: sum by (strategy) (rate(samegrain_router_keys_routed_total{SCOPE}[2m]))
    legend: "{{strategy}}"
    unit: ops
  - title: Jobs waiting
    expr: sum(samegrain_jobs_queued{SCOPE})
    legend: queued
    unit: short
  - title: Busy cores of each worker
    expr: sum by (pod) (rate(samegrain_worker_busy_seconds_total{SCOPE}[2m]))
    legend: "{{pod}}"
    unit: short
  - title: Tasks
    expr: sum by (outcome) (rate(samegrain_jobs_tasks_total{SCOPE}[2m]))
    legend: "{{outcome}}"
    unit: ops
  - title: Refused callers
    expr: sum by (job) (rate(samegrain_rpc_refusals_total{SCOPE}[2m]))
    legend: "{{job}}"
    unit: reqps
  - title: CPU
    expr: rate(process_cpu_seconds_total{SCOPE}[2m])
    legend: "{{pod}}"
    unit: short
  - title: Memory
    expr: process_resident_memory_bytes{SCOPE}
    legend: "{{pod}}"
    unit: bytes
