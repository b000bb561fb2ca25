# Suggested Prometheus alerts. Add this file to rule_files, and scrape the gateway under the job name "topicmux".
groups:
  - name: topicmux
    rules:
      - alert: TopicmuxDown
        expr: up{job="topicmux"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: The gateway does not answer. Read its log.

      - alert: TopicmuxNotReady
        expr: topicmux_ready == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: The gateway runs but is not ready. GET /readyz says why.

      - alert: TopicmuxKafkaUnreachable
        expr: topicmux_kafka_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: The node cannot reach Kafka, so it serves neither reads nor writes. Its log has the cause.

      - alert: TopicmuxKafkaLag
        expr: topicmux_kafka_lag_seconds > 5
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: The node stays behind Kafka, and is not ready at 10 s. Check its disk, and the brokers' quotas.

      - alert: TopicmuxClockSkew
        expr: abs(topicmux_clock_skew_seconds) > 2
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: The node's clock is off the cluster's, and at 5 s it gives up its partitions. Check its time daemon.

      - alert: TopicmuxSettingsDiffer
        expr: topicmux_settings_differing > 0
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: Nodes differ in a setting that they must agree on. GET /v1/stats names it.

      - alert: TopicmuxRefusingWrites
        expr: topicmux_refusing_writes == 1
        for: 1m
        labels: { severity: page }
        annotations:
          summary: A partition refuses writes. Its disk is full or failing.

      - alert: TopicmuxDataCorrupt
        expr: increase(topicmux_refusals_total{code="data_corrupt"}[10m]) > 0
        labels: { severity: page }
        annotations:
          summary: A read met a damaged record. Check the disk.

      - alert: TopicmuxErasureOverdue
        expr: topicmux_erasures_overdue > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Deleted data is still on disk after its deadline. Look for compaction errors in the log.

      - alert: TopicmuxInternalErrors
        expr: increase(topicmux_refusals_total{code="internal"}[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: Requests fail inside the gateway. Its log has each cause.

      - alert: TopicmuxSlowPublishes
        expr: histogram_quantile(0.99, rate(topicmux_publish_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: One batch in a hundred takes over 250 ms to become durable.

      - alert: TopicmuxSlowDisk
        expr: rate(topicmux_sync_seconds_total[5m]) / rate(topicmux_syncs_total[5m]) > 0.05
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: A sync takes over 50 ms on average. Lower --compaction-rate, or use a faster disk.

      - alert: TopicmuxSaturated
        expr: rate(topicmux_event_loop_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: The main thread is busy over 90% of the time. Publish in larger batches.

      - alert: TopicmuxCompactionBehind
        expr: topicmux_dead_bytes / topicmux_log_bytes > 0.6 and topicmux_dead_bytes > 1e9
        for: 25h
        labels: { severity: ticket }
        annotations:
          summary: Most of a partition has been dead for over a day. Raise --compaction-rate, or widen --compaction-window.
