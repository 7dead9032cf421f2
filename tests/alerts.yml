# For `promtool test rules`.
rule_files: [../configs/alerts.yml]
tests:
  - name: an empty pool is reported after ten minutes, unless it is meant to be empty
    interval: 1m
    input_series:
      - {series: 'mayfly_pool_ready{image="a"}', values: 0x20}
      - {series: 'mayfly_pool_target{image="a"}', values: 2x20}
      - {series: 'mayfly_pool_ready{image="b"}', values: 0x20}
      - {series: 'mayfly_pool_target{image="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: MayflyPoolEmpty}
      - eval_time: 11m
        alertname: MayflyPoolEmpty
        exp_alerts:
          - exp_labels: {severity: ticket, image: a}
            exp_annotations: {summary: "A warm pool does not fill, so its sessions start slowly."}

  - name: the first failure of the database is a page
    interval: 1m
    input_series:
      - {series: mayfly_database_failures_total, values: 0 0 0 1 1 1 1 1 1 1 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: MayflyDatabaseFailing}
      - eval_time: 3m
        alertname: MayflyDatabaseFailing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: The audit cannot be written, so requests are refused. Look at the disk.
      - {eval_time: 10m, alertname: MayflyDatabaseFailing}

  - name: only slow claims count as slow starts
    interval: 1m
    input_series:
      - {series: 'mayfly_start_seconds_bucket{path="pool",le="0.015"}', values: 0+100x40}
      - {series: 'mayfly_start_seconds_bucket{path="pool",le="+Inf"}', values: 0+100x40}
      - {series: 'mayfly_start_seconds_bucket{path="cold",le="0.015"}', values: 0x40}
      - {series: 'mayfly_start_seconds_bucket{path="cold",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: MayflyWarmStartsSlow}

  - name: a lost host is one ticket, however many others see it
    interval: 1m
    input_series:
      - {series: 'mayfly_fleet_hosts{instance="a",state="lost"}', values: 0 1x20}
      - {series: 'mayfly_fleet_hosts{instance="b",state="lost"}', values: 0 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: MayflyHostLost}
      - eval_time: 15m
        alertname: MayflyHostLost
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: A host of the fleet is lost. Bring it back, or `mayfly host forget` it.
