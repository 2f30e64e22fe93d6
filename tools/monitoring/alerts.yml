# Alert rules for Penstock. They take one Prometheus job to be one cluster.
groups:
  - name: penstock
    rules:
      - alert: PenstockBrokerDown
        expr: up == 0 and on (job, instance) last_over_time(penstock_partitions[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: "Look at its log. Its metrics are also unavailable while it recovers."

      - alert: PenstockNoController
        expr: sum by (job) (penstock_active_controller) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no controller, so no partition can fail over."
          description: "Bring back a majority of the voters."

      - alert: PenstockLeaderlessPartitions
        expr: max by (job) (penstock_cluster_leaderless_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has partitions that can be neither read nor written."
          description: "Start a broker that was in sync. An unclean election loses records."

      - alert: PenstockUnderMinISR
        expr: penstock_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} leads partitions that commit nothing."
          description: "Bring back their followers."

      - alert: PenstockOfflineReplicas
        expr: penstock_offline_partitions > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has replicas out of service after a storage failure."
          description: "Its log names the cause. Repair the disk, then restart the broker."

      - alert: PenstockDiskAlmostFull
        expr: penstock_disk_available_bytes / penstock_disk_size_bytes < 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has less than 5% of its disk left."
          description: "Shorten retention, move partitions away or add space."

      - alert: PenstockReactorStuck
        expr: penstock_reactor_current_turn_seconds > 5
        labels: {severity: critical}
        annotations:
          summary: "A reactor of {{ $labels.instance }} has been on one event for over 5 s."
          description: "Fetch /debug/pprof/goroutine?debug=2 on its machine, and check the disk."

      - alert: PenstockUnderReplicated
        expr: penstock_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leads partitions with a replica out of sync."
          description: "Find the follower that is down or slow."

      - alert: PenstockFencedBrokers
        expr: max by (job) (penstock_cluster_brokers{state="fenced"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has fenced brokers."
          description: "Start them, or unregister those that are gone for good."

      - alert: PenstockISRFlapping
        expr: increase(penstock_isr_shrinks_total[10m]) > 0 and increase(penstock_isr_expands_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Followers of {{ $labels.instance }} keep falling out of sync."
          description: "Check their disks and the network between brokers."

      - alert: PenstockDiskFilling
        expr: |-
          predict_linear(penstock_disk_available_bytes[1h], 6 * 3600) < 0
          and penstock_disk_available_bytes / penstock_disk_size_bytes < 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will fill its disk within 6 hours at this rate."
          description: "Shorten retention, move partitions away or add space."

      - alert: PenstockSlowSyncs
        expr: histogram_quantile(0.99, rate(penstock_sync_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take over 1 s at p99."
          description: "Check the disk, and what else uses it."

      - alert: PenstockSlowProduce
        expr: histogram_quantile(0.99, rate(penstock_request_duration_seconds_bucket{operation="Produce"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Produce on {{ $labels.instance }} takes over 250 ms at p99."
          description: "Run penstock profile --slow 100ms there."

      - alert: PenstockServerErrors
        expr: sum by (job, instance, error) (rate(penstock_request_errors_total{error=~"UNKNOWN_SERVER_ERROR|KAFKA_STORAGE_ERROR"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps answering {{ $labels.error }}."
          description: "Its log names the cause."

      - alert: PenstockReactorStalls
        expr: sum by (job, instance) (rate(penstock_reactor_stalls_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The reactors of {{ $labels.instance }} stall more than once a second."
          description: "Run penstock profile there, and read the kernel's part."

      - alert: PenstockReactorSaturated
        expr: max by (job, instance) (rate(penstock_reactor_busy_seconds_total[5m])) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A reactor of {{ $labels.instance }} is busy over 90% of the time."
          description: "Add cores or brokers, or have clients send larger batches."

      - alert: PenstockBudgetExhausted
        expr: avg_over_time(penstock_budget_exhausted[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds clients back for want of {{ $labels.budget }}."
          description: "Find the clients that hold it: see the budgets in docs/monitoring.md."

      - alert: PenstockDescriptorsLow
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) penstock_partitions
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse connections for want of descriptors."
          description: "Raise its limit on open files."

      - alert: PenstockConsumerFallingBehind
        expr: |-
          penstock_consumer_lag_records > 10000
          and deriv(penstock_consumer_lag_records[10m]) > 0
          and on (job, instance, group) penstock_consumer_members > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is running, and falls ever further behind on {{ $labels.topic }}."
          description: "Speed its members up, or add some."

      - alert: PenstockTransactionStuck
        expr: penstock_oldest_open_transaction_seconds > 1200
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had a transaction open for over 20 minutes."
          description: "Find it with kafka-transactions list, and see that its partitions have leaders."

      - alert: PenstockCertificateExpiring
        expr: penstock_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.port }} on {{ $labels.instance }} expires within 14 days."
          description: "Replace its files. The broker needs no restart."
