# Alert rules for Prometheus. They expect the scrape job to be named mayfly.
groups:
  - name: mayfly
    rules:
      - alert: MayflyDown
        expr: up{job="mayfly"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: The daemon does not answer. Its sessions run on, with no deadline enforced.

      - alert: MayflyDatabaseFailing
        expr: increase(mayfly_database_failures_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: The audit cannot be written, so requests are refused. Look at the disk.

      - alert: MayflyStartsFailing
        expr: increase(mayfly_start_failures_total[10m]) >= 3
        labels: {severity: page}
        annotations:
          summary: Sandboxes fail to start. The log names the stage.

      - alert: MayflyDiskLow
        expr: mayfly_disk_spare_bytes <= 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Only the reserve of disk is left. Creates are refused.

      - alert: MayflyMemoryShort
        expr: increase(mayfly_memory_pressure_steps_total{step=~"held|ended"}[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: Busy sessions are stopped for want of memory. Lower memory_overcommit.

      - alert: MayflyCleanupLagging
        expr: mayfly_cleanup_lag_seconds > 5
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: An ended session's data has been on the host for more than five seconds.

      - alert: MayflyPoolEmpty
        expr: mayfly_pool_ready == 0 and mayfly_pool_target > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A warm pool does not fill, so its sessions start slowly.

      - alert: MayflyWarmStartsSlow
        expr: >
          histogram_quantile(0.99,
            sum without (path) (rate(mayfly_start_seconds_bucket{path="pool"}[10m]))) > 0.05
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Claims from the pool take more than 50 ms.

      - alert: MayflyNearlyFull
        expr: mayfly_committed / mayfly_capacity > 0.9
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Admission has given out nine tenths of a resource.

      - alert: MayflyAbuseKill
        expr: increase(mayfly_abuse_kills_total[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: A session was killed for abuse. `mayfly audit --kind abuse` has the evidence.

      - alert: MayflyTenantAwaitsReview
        expr: mayfly_tenants_flagged > 0
        for: 1d
        labels: {severity: ticket}
        annotations:
          summary: A flagged tenant has waited a day for its review.

      - alert: MayflyManyBadTokens
        expr: rate(mayfly_denials_total{reason="unauthorized"}[5m]) > 5
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Someone is guessing tokens, or a client's has been revoked.

      - alert: MayflyVaultOrProviderFailing
        expr: increase(mayfly_outbound_failures_total{peer=~"vault|provider"}[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Calls to the vault or to a provider of sign-ins fail. The log says why.

      - alert: MayflyOutOfTouch
        expr: mayfly_fleet_in_touch == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The host cannot renew its lease in etcd, and will soon refuse all creates.

      - alert: MayflyHostLost
        expr: max(mayfly_fleet_hosts{state="lost"}) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A host of the fleet is lost. Bring it back, or `mayfly host forget` it.

      - alert: MayflyStagingStuck
        expr: mayfly_fleet_staging > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: An image or a volume does not arrive from the store. The log says why.
