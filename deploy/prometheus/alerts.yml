# Alerts for Kontiki. They expect one Prometheus job for each cluster, named kontiki or
# kontiki-SOMETHING, which scrapes all of its brokers and controllers.
groups:
  - name: kontiki
    rules:
      - alert: KontikiNodeDown
        expr: up{job=~"kontiki.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: "Run `kctl cluster health`."
      - alert: KontikiNodeNotReady
        expr: kontiki_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs but is not ready."
          description: "Its /readyz says why."
      - alert: KontikiNoActiveController
        expr: (sum by (job) (kontiki_controller_active) or 0 * count by (job) (up{job=~"kontiki.*"})) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no active controller, so no leader can be replaced."
          description: "Run `kctl cluster health`."
      - alert: KontikiVoterSilent
        expr: kontiki_raft_voter_silence_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Controller {{ $labels.peer_id }} does not answer the leader."
          description: "Start it, and stop no other controller meanwhile."
      - alert: KontikiMetadataLag
        expr: kontiki_raft_lag_entries > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.peer_role }} {{ $labels.peer_id }} lacks {{ $value }} entries of the metadata log."
          description: "Check its log, disk and network."
      - alert: KontikiFrequentElections
        expr: max by (job) (delta(kontiki_raft_term[15m])) > 5
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "The controllers of {{ $labels.job }} keep electing."
          description: "Check their disks and the network between them."
      - alert: KontikiSlowMetadataCommits
        expr: histogram_quantile(0.9, sum by (job, le) (rate(kontiki_raft_commit_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Changes of metadata take over a second to commit."
          description: "Check how long the controllers' disks take to sync."
      - alert: KontikiBrokerFenced
        expr: kontiki_fenced_brokers > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} brokers of {{ $labels.job }} are fenced."
          description: "Run `kctl cluster health`."
      - alert: KontikiTopicsUnconfirmed
        expr: max by (job) (kontiki_unconfirmed_topics) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} topics of {{ $labels.job }} have had no retention or compaction since a restore."
          description: "Check their settings with `kctl metadata confirm`."
      - alert: KontikiStopLeaseHeld
        expr: max by (job) (kontiki_stop_leases) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} has counted as down for hours, which blocks other restarts."
          description: "`kctl node list` says who holds the lease and what it waits for."
      - alert: KontikiLogDirectoryOffline
        expr: kontiki_offline_log_directories > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} log directories of {{ $labels.instance }} have failed."
          description: "Run `kctl cluster health`."
      - alert: KontikiRecordsDamaged
        expr: kontiki_damaged_offsets > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} offsets on {{ $labels.instance }} are damaged, and no replica has supplied them."
          description: "Run `kctl cluster health`."
      - alert: KontikiRecordsRepaired
        expr: increase(kontiki_repaired_bytes_total[1d]) > 0
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has repaired damaged records from another replica."
          description: "Have its disks and memory checked."
      - alert: KontikiPartitionsOffline
        expr: kontiki_offline_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have no leader."
          description: "Run `kctl cluster health`."
      - alert: KontikiUnderMinISR
        expr: sum by (job) (kontiki_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} refuse writes with acks=all."
          description: "Run `kctl cluster health`."
      - alert: KontikiUnderReplicated
        expr: sum by (job) (kontiki_under_replicated_partitions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} are under-replicated."
          description: "Run `kctl cluster health`."
      - alert: KontikiBrokerUnreachable
        expr: kontiki_unreachable_brokers > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot connect to a broker that is not fenced."
          description: "Its log names the broker. Check the network between them, and that broker's advertised.listeners."
      - alert: KontikiDiskFilling
        expr: kontiki_disk_usable_bytes / kontiki_disk_size_bytes < 0.2 and predict_linear(kontiki_disk_usable_bytes[6h], 86400) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} will be full within a day."
          description: "Shorten the retention of large topics, or move replicas away."
      - alert: KontikiDiskNearlyFull
        expr: kontiki_disk_usable_bytes / kontiki_disk_size_bytes < 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has under 5% left."
          description: "Shorten the retention of large topics, or run `kctl topic trim`."
      - alert: KontikiDiskFull
        expr: kontiki_disk_full > 0
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is down to its reserve: a broker refuses writes, and a controller may stop."
          description: "Run `kctl cluster health`, and follow 'A disk is full' in operations.md."
      - alert: KontikiRemoteStoreFailing
        expr: kontiki_remote_store_failing > 0 or kontiki_remote_failing_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the remote store, so its tiered topics grow on disk."
          description: "`kctl cluster health` has the cause."
      - alert: KontikiUploadsFallingBehind
        expr: min_over_time(kontiki_remote_upload_lag_segments[30m]) > 0 and deriv(kontiki_remote_upload_lag_bytes[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uploads {{ $labels.topic }} more slowly than it is written."
          description: "Check remote.log.manager.copy.max.bytes.per.second, the speed of the store, and open transactions in `kctl cluster health`."
      - alert: KontikiRemoteObjectUnreadable
        expr: kontiki_remote_unreadable_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions on {{ $labels.instance }} have a remote object that is missing or corrupt."
          description: "`kctl cluster health` names it."
      - alert: KontikiUncleanableLogs
        expr: kontiki_cleaner_uncleanable_partitions > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compact {{ $value }} logs, so they grow."
          description: "Its log names them and the error."
      - alert: KontikiServerErrors
        expr: sum by (job, instance, api, error) (rate(kontiki_request_errors_total{error=~"UNKNOWN_SERVER_ERROR|KAFKA_STORAGE_ERROR"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $labels.api }} with {{ $labels.error }}."
          description: "Its log has the cause."
      - alert: KontikiSlowProduce
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(kontiki_request_duration_seconds_bucket{api="Produce"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes to {{ $labels.instance }} take over a second."
          description: "kontiki_request_phase_duration_seconds shows where the time goes."
      - alert: KontikiLongTransaction
        expr: max by (job, producer_id) (kontiki_open_transaction_age_seconds) > 300
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "A transaction of producer {{ $labels.producer_id }} has held read_committed readers back for {{ $value | humanizeDuration }}."
          description: "Run `kctl cluster health`, and follow 'A transaction holds readers back' in operations.md."
      - alert: KontikiHangingTransaction
        expr: sum by (job) (kontiki_late_transaction_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have a transaction that is open past every timeout, and stops their read_committed readers."
          description: "Run `kctl cluster health`, and follow 'A transaction holds readers back' in operations.md."
      - alert: KontikiGroupFallingBehind
        expr: max by (job, group, topic) (kontiki_group_lag_records) > 10000 and max by (job, group, topic) (deriv(kontiki_group_lag_records[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value }} records behind in {{ $labels.topic }}, and losing ground."
          description: "Run `kctl group describe`."
