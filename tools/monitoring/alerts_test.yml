# For "promtool test rules". In each case the job "a" has the fault, and the job "quiet" only comes close.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="a", instance="b1"}', values: 1 0x70}
      - {series: 'up{job="quiet", instance="b2"}', values: 1x70}
      - {series: 'penstock_partitions{job="a", instance="b1"}', values: 3 stale}
      - {series: 'penstock_partitions{job="quiet", instance="b2"}', values: 3x70}
      - {series: 'up{job="other", instance="x"}', values: 0x70}
    alert_rule_test:
      - alertname: PenstockBrokerDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: b1}
            exp_annotations:
              summary: "b1 does not answer scrapes."
              description: "Look at its log. Its metrics are also unavailable while it recovers."

  - interval: 1m
    input_series:
      - {series: 'penstock_active_controller{job="a", instance="b1"}', values: 0x70}
      - {series: 'penstock_active_controller{job="quiet", instance="b2"}', values: 1x70}
      - {series: 'penstock_active_controller{job="quiet", instance="b3"}', values: 0x70}
    alert_rule_test:
      - alertname: PenstockNoController
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: "a has no controller, so no partition can fail over."
              description: "Bring back a majority of the voters."

  - interval: 1m
    input_series:
      - {series: 'penstock_cluster_leaderless_partitions{job="a", instance="b1"}', values: 2x70}
      - {series: 'penstock_cluster_leaderless_partitions{job="quiet", instance="b2"}', values: 0x39 1 0x30}
    alert_rule_test:
      - alertname: PenstockLeaderlessPartitions
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: "a has partitions that can be neither read nor written."
              description: "Start a broker that was in sync. An unclean election loses records."

  - interval: 1m
    input_series:
      - {series: 'penstock_under_min_isr_partitions{job="a", instance="b1"}', values: 2x70}
      - {series: 'penstock_under_min_isr_partitions{job="quiet", instance="b2"}', values: 0x39 1 0x30}
    alert_rule_test:
      - alertname: PenstockUnderMinISR
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: b1}
            exp_annotations:
              summary: "b1 leads partitions that commit nothing."
              description: "Bring back their followers."

  - interval: 1m
    input_series:
      - {series: 'penstock_offline_partitions{job="a", instance="b1"}', values: 1x70}
      - {series: 'penstock_offline_partitions{job="quiet", instance="b2"}', values: 0x70}
    alert_rule_test:
      - alertname: PenstockOfflineReplicas
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: b1}
            exp_annotations:
              summary: "b1 has replicas out of service after a storage failure."
              description: "Its log names the cause. Repair the disk, then restart the broker."

  - interval: 1m
    input_series:
      - {series: 'penstock_disk_available_bytes{job="a", instance="b1"}', values: 40x70}
      - {series: 'penstock_disk_available_bytes{job="quiet", instance="b2"}', values: 60x70}
      - {series: 'penstock_disk_size_bytes{job="a", instance="b1"}', values: 1000x70}
      - {series: 'penstock_disk_size_bytes{job="quiet", instance="b2"}', values: 1000x70}
    alert_rule_test:
      - alertname: PenstockDiskAlmostFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: b1}
            exp_annotations:
              summary: "b1 has less than 5% of its disk left."
              description: "Shorten retention, move partitions away or add space."

  - interval: 1m
    input_series:
      - {series: 'penstock_reactor_current_turn_seconds{job="a", instance="b1", reactor="0"}', values: 0+60x70}
      - {series: 'penstock_reactor_current_turn_seconds{job="quiet", instance="b2", reactor="0"}', values: 0.2x70}
    alert_rule_test:
      - alertname: PenstockReactorStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, instance: b1, reactor: "0"}
            exp_annotations:
              summary: "A reactor of b1 has been on one event for over 5 s."
              description: "Fetch /debug/pprof/goroutine?debug=2 on its machine, and check the disk."

  - interval: 1m
    input_series:
      - {series: 'penstock_under_replicated_partitions{job="a", instance="b1"}', values: 2x70}
      - {series: 'penstock_under_replicated_partitions{job="quiet", instance="b2"}', values: 0x36 2x4 0x30}
    alert_rule_test:
      - alertname: PenstockUnderReplicated
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "b1 leads partitions with a replica out of sync."
              description: "Find the follower that is down or slow."

  - interval: 1m
    input_series:
      - {series: 'penstock_cluster_brokers{job="a", instance="b1", state="fenced"}', values: 1x70}
      - {series: 'penstock_cluster_brokers{job="quiet", instance="b2", state="fenced"}', values: 0x70}
      - {series: 'penstock_cluster_brokers{job="a", instance="b1", state="active"}', values: 2x70}
      - {series: 'penstock_cluster_brokers{job="quiet", instance="b2", state="active"}', values: 3x70}
    alert_rule_test:
      - alertname: PenstockFencedBrokers
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations:
              summary: "a has fenced brokers."
              description: "Start them, or unregister those that are gone for good."

  - interval: 1m
    input_series:
      - {series: 'penstock_isr_shrinks_total{job="a", instance="b1"}', values: 0+1x70}
      - {series: 'penstock_isr_shrinks_total{job="quiet", instance="b2"}', values: 0x32 50x40}
      - {series: 'penstock_isr_expands_total{job="a", instance="b1"}', values: 0+1x70}
      - {series: 'penstock_isr_expands_total{job="quiet", instance="b2"}', values: 0x34 50x40}
    alert_rule_test:
      - alertname: PenstockISRFlapping
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "Followers of b1 keep falling out of sync."
              description: "Check their disks and the network between brokers."

  - interval: 1m
    input_series:
      - {series: 'penstock_disk_available_bytes{job="a", instance="b1"}', values: 290-2x70}
      - {series: 'penstock_disk_available_bytes{job="quiet", instance="b2"}', values: 200x70}
      - {series: 'penstock_disk_size_bytes{job="a", instance="b1"}', values: 1000x70}
      - {series: 'penstock_disk_size_bytes{job="quiet", instance="b2"}', values: 1000x70}
    alert_rule_test:
      - alertname: PenstockDiskFilling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "b1 will fill its disk within 6 hours at this rate."
              description: "Shorten retention, move partitions away or add space."

  - interval: 1m
    input_series:
      - {series: 'penstock_sync_duration_seconds_bucket{job="a", instance="b1", le="1"}', values: 0+90x70}
      - {series: 'penstock_sync_duration_seconds_bucket{job="quiet", instance="b2", le="1"}', values: 0+100x70}
      - {series: 'penstock_sync_duration_seconds_bucket{job="a", instance="b1", le="2.5"}', values: 0+100x70}
      - {series: 'penstock_sync_duration_seconds_bucket{job="quiet", instance="b2", le="2.5"}', values: 0+100x70}
      - {series: 'penstock_sync_duration_seconds_bucket{job="a", instance="b1", le="+Inf"}', values: 0+100x70}
      - {series: 'penstock_sync_duration_seconds_bucket{job="quiet", instance="b2", le="+Inf"}', values: 0+100x70}
    alert_rule_test:
      - alertname: PenstockSlowSyncs
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "Syncs on b1 take over 1 s at p99."
              description: "Check the disk, and what else uses it."

  - interval: 1m
    input_series:
      - {series: 'penstock_request_duration_seconds_bucket{job="a", instance="b1", operation="Produce", le="0.25"}', values: 0+90x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="quiet", instance="b2", operation="Produce", le="0.25"}', values: 0+100x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="quiet", instance="b2", operation="Fetch", le="0.25"}', values: 0+90x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="a", instance="b1", operation="Produce", le="0.5"}', values: 0+100x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="quiet", instance="b2", operation="Produce", le="0.5"}', values: 0+100x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="quiet", instance="b2", operation="Fetch", le="0.5"}', values: 0+100x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="a", instance="b1", operation="Produce", le="+Inf"}', values: 0+100x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="quiet", instance="b2", operation="Produce", le="+Inf"}', values: 0+100x70}
      - {series: 'penstock_request_duration_seconds_bucket{job="quiet", instance="b2", operation="Fetch", le="+Inf"}', values: 0+100x70}
    alert_rule_test:
      - alertname: PenstockSlowProduce
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1, operation: Produce}
            exp_annotations:
              summary: "Produce on b1 takes over 250 ms at p99."
              description: "Run penstock profile --slow 100ms there."

  - interval: 1m
    input_series:
      - {series: 'penstock_request_errors_total{job="a", instance="b1", error="KAFKA_STORAGE_ERROR"}', values: 0+5x70}
      - {series: 'penstock_request_errors_total{job="quiet", instance="b2", error="KAFKA_STORAGE_ERROR"}', values: 5x70}
      - {series: 'penstock_request_errors_total{job="a", instance="b1", error="OFFSET_OUT_OF_RANGE"}', values: 0+5x70}
      - {series: 'penstock_request_errors_total{job="quiet", instance="b2", error="OFFSET_OUT_OF_RANGE"}', values: 0+5x70}
    alert_rule_test:
      - alertname: PenstockServerErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1, error: KAFKA_STORAGE_ERROR}
            exp_annotations:
              summary: "b1 keeps answering KAFKA_STORAGE_ERROR."
              description: "Its log names the cause."

  - interval: 1m
    input_series:
      - {series: 'penstock_reactor_stalls_total{job="a", instance="b1"}', values: 0+90x70}
      - {series: 'penstock_reactor_stalls_total{job="quiet", instance="b2"}', values: 0+30x70}
    alert_rule_test:
      - alertname: PenstockReactorStalls
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "The reactors of b1 stall more than once a second."
              description: "Run penstock profile there, and read the kernel's part."

  - interval: 1m
    input_series:
      - {series: 'penstock_reactor_busy_seconds_total{job="a", instance="b1"}', values: 0+58x70}
      - {series: 'penstock_reactor_busy_seconds_total{job="quiet", instance="b2"}', values: 0+45x70}
    alert_rule_test:
      - alertname: PenstockReactorSaturated
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "A reactor of b1 is busy over 90% of the time."
              description: "Add cores or brokers, or have clients send larger batches."

  - interval: 1m
    input_series:
      - {series: 'penstock_budget_exhausted{job="a", instance="b1", budget="groups"}', values: 1x70}
      - {series: 'penstock_budget_exhausted{job="quiet", instance="b2", budget="groups"}', values: 0x37 1 0x30}
    alert_rule_test:
      - alertname: PenstockBudgetExhausted
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1, budget: groups}
            exp_annotations:
              summary: "b1 holds clients back for want of groups."
              description: "Find the clients that hold it: see the budgets in docs/monitoring.md."

  - interval: 1m
    input_series:
      - {series: 'process_open_fds{job="a", instance="b1"}', values: 850x70}
      - {series: 'process_open_fds{job="quiet", instance="b2"}', values: 500x70}
      - {series: 'process_max_fds{job="a", instance="b1"}', values: 1000x70}
      - {series: 'process_max_fds{job="quiet", instance="b2"}', values: 1000x70}
      - {series: 'penstock_partitions{job="a", instance="b1"}', values: 3x70}
      - {series: 'penstock_partitions{job="quiet", instance="b2"}', values: 3x70}
    alert_rule_test:
      - alertname: PenstockDescriptorsLow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "b1 will soon refuse connections for want of descriptors."
              description: "Raise its limit on open files."

  - interval: 1m
    input_series:
      - {series: 'penstock_consumer_lag_records{job="a", instance="b1", group="g", topic="t"}', values: 20000+500x70}
      - {series: 'penstock_consumer_lag_records{job="quiet", instance="b2", group="g", topic="t"}', values: 90000-500x70}
      - {series: 'penstock_consumer_members{job="a", instance="b1", group="g"}', values: 2x70}
      - {series: 'penstock_consumer_members{job="quiet", instance="b2", group="g"}', values: 2x70}
      - {series: 'penstock_consumer_lag_records{job="quiet", instance="b2", group="abandoned", topic="t"}', values: 20000+500x70}
      - {series: 'penstock_consumer_members{job="quiet", instance="b2", group="abandoned"}', values: 0x70}
    alert_rule_test:
      - alertname: PenstockConsumerFallingBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1, group: g, topic: t}
            exp_annotations:
              summary: "g is running, and falls ever further behind on t."
              description: "Speed its members up, or add some."

  - interval: 1m
    input_series:
      - {series: 'penstock_oldest_open_transaction_seconds{job="a", instance="b1"}', values: 0+60x70}
      - {series: 'penstock_oldest_open_transaction_seconds{job="quiet", instance="b2"}', values: 600x70}
    alert_rule_test:
      - alertname: PenstockTransactionStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1}
            exp_annotations:
              summary: "b1 has had a transaction open for over 20 minutes."
              description: "Find it with kafka-transactions list, and see that its partitions have leaders."

  - interval: 1m
    input_series:
      - {series: 'penstock_certificate_expiry_timestamp_seconds{job="a", instance="b1", port="SSL"}', values: 1000000x70}
      - {series: 'penstock_certificate_expiry_timestamp_seconds{job="quiet", instance="b2", port="SSL"}', values: 2000000x70}
    alert_rule_test:
      - alertname: PenstockCertificateExpiring
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: b1, port: SSL}
            exp_annotations:
              summary: "The certificate of SSL on b1 expires within 14 days."
              description: "Replace its files. The broker needs no restart."
