# The chart fills in the label matchers that select its own release, and the size of its etcd.
# docs/kubernetes.md says what to do about each alert.
groups:
  - name: samegrain
    rules:
      - alert: SamegrainNoIds
        expr: (max(samegrain_ids_reserve_seconds{SCOPE}) or vector(0)) <= 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No instance can issue IDs.}
      - alert: SamegrainIdReserveLow
        expr: samegrain_ids_reserve_seconds{SCOPE} < 15 and time() - process_start_time_seconds{SCOPE} > 90
        for: 30s
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} is not renewing its ceilings in etcd."}
      - alert: SamegrainClockError
        expr: abs(samegrain_ids_clock_error_seconds{SCOPE}) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.pod }} has moved by more than 5 s."}
      - alert: SamegrainIdTimeRunningOut
        expr: min(samegrain_ids_time_left_seconds{SCOPE}) < 365 * 86400
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The time bits of the ID layout run out within a year.}
      - alert: SamegrainMapsStale
        expr: samegrain_router_maps_age_seconds{SCOPE} > 30
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pod }} is cut off from etcd, and its shard maps may be old."}
      - alert: SamegrainNoCoordinator
        expr: (sum(samegrain_jobs_leader{SCOPE}) or vector(0)) < 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No coordinator leads, so jobs and datasets are unavailable."}
      - alert: SamegrainNoWorkers
        expr: max(samegrain_jobs_workers{SCOPE}) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The coordinator has no workers.}
      - alert: SamegrainTasksLost
        expr: sum(increase(samegrain_jobs_tasks_total{SCOPE,outcome='lost'}[30m])) > 50
        labels: {severity: warning}
        annotations: {summary: Workers keep dying in mid-task.}
      - alert: SamegrainCallsFailing
        expr: >-
          sum by (job) (rate(samegrain_rpc_seconds_count{SCOPE,code=~'INTERNAL|UNKNOWN|UNAVAILABLE|RESOURCE_EXHAUSTED'}[5m]))
          / sum by (job) (rate(samegrain_rpc_seconds_count{SCOPE}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "More than 5% of the calls to {{ $labels.job }} fail."}
      - alert: SamegrainCertificateExpiring
        expr: samegrain_certificate_left_ratio{SCOPE} < 0.15
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.pod }} was not renewed in time."}
      - alert: SamegrainEtcdMemberDown
        expr: (sum(etcd_server_has_leader{SCOPE}) or vector(0)) < MEMBERS
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "A member of the bundled etcd is down, or has no leader."}
      - alert: SamegrainEtcdFilling
        expr: etcd_mvcc_db_total_size_in_bytes{SCOPE} / etcd_server_quota_backend_bytes{SCOPE} > 0.7
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pod }} is near its quota, and a full etcd stops IDs."}
