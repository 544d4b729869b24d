# Prometheus alert rules for the pipeline. operations.md says how to load them.
# They expect the stages in scrape jobs whose names start with "rtd".
groups:
  - name: rtd
    rules:
      - alert: RtdStageDown
        expr: up{job=~"rtd.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: RtdUnhealthy
        expr: rtd_health == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The check {{ $labels.check }} fails; /health on {{ $labels.instance }} names the cause"
      - alert: RtdFeedUnhealthy
        expr: rtd_feed_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The feed {{ $labels.feed }} fails or is frozen; see /health/feeds"
      - alert: RtdFeedDropsPositions
        expr: increase(rtd_feed_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Positions are lost, since Kafka has been away for longer than FEED_BACKLOG lasts"
      - alert: RtdTimetableUnhealthy
        expr: rtd_timetable_healthy == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The timetable of the feed {{ $labels.feed }} is missing, has expired or does not fit"
      - alert: RtdTimetableExpires
        expr: rtd_timetable_expiry_timestamp_seconds > 0 and rtd_timetable_expiry_timestamp_seconds - time() < 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The timetable of the feed {{ $labels.feed }} ends within three days; check GTFS_URL"
      - alert: RtdReportsRejected
        expr: sum by (job, feed) (rate(rtd_stream_reports_total{outcome=~"older|future|too-fast|invalid|undecodable|invalid-timestamp"}[15m])) / sum by (job, feed) (rate(rtd_stream_reports_total{outcome!="repeat"}[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the new reports are rejected; rtd tail shows them"
      - alert: RtdJobFallsBehind
        expr: rtd_stream_lag > 10000 and deriv(rtd_stream_lag[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task }} reads more slowly than its input grows"
      - alert: RtdInputLost
        expr: increase(rtd_stream_lost_input_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted input before the job read it; raise the retention"
      - alert: RtdJobKeepsAborting
        expr: increase(rtd_stream_aborts_total[10m]) > 3
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The job keeps going back to its last commit; its log says why"
      - alert: RtdPurgesFail
        expr: increase(rtd_stream_failed_purges_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The job cannot trim its repartition topics; it needs the Delete right on them"
      - alert: RtdStandbyFallsBehind
        expr: rtd_stream_standby_lag > 100000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The standby of the task {{ $labels.task }} could not take over at once"
      - alert: RtdRestoreStalls
        expr: rtd_stream_restore_remaining > 0 and on (instance) increase(rtd_stream_restored_records_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The restore of the task {{ $labels.task }} makes no progress"
      - alert: RtdSamplesMissTheirWindows
        expr: sum by (job, feed) (rate(rtd_stream_speed_samples_total{outcome=~"late|ahead"}[30m])) / sum by (job, feed) (rate(rtd_stream_speed_samples_total[30m])) > 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the speeds are in no window; check the feed's clock and SPEED_GRACE"
      - alert: RtdWindowsDropSamples
        expr: increase(rtd_stream_window_drops_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Samples came for windows that were no longer kept"
      - alert: RtdTripsUnmatched
        expr: sum by (job, feed) (rate(rtd_stream_matches_total{outcome=~"unknown-trip|off-route"}[30m])) / sum by (job, feed) (rate(rtd_stream_matches_total[30m])) > 0.3
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 30% of the reports do not fit the timetable"
      - alert: RtdArchiveStale
        expr: rtd_archive_published_timestamp_seconds < time() - 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The archive has published nothing for 15 minutes"
      - alert: RtdArchiveFallsBehind
        expr: rtd_archive_lag > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Records wait for the archive"
      - alert: RtdElasticFallsBehind
        expr: rtd_elastic_lag > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Records wait for Elasticsearch"
      - alert: RtdMqttFallsBehind
        expr: rtd_mqtt_lag > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Buses wait for the MQTT broker"
      - alert: RtdArchiveRefusesRecords
        expr: increase(rtd_archive_records_total{outcome="invalid"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records could not be archived; the sink's log names them"
      - alert: RtdElasticRejectsRecords
        expr: increase(rtd_elastic_records_total{outcome!~"indexed|tombstone"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records were rejected as {{ $labels.outcome }}"
      - alert: RtdSinkLosesRecords
        expr: increase(rtd_archive_lost_total[10m]) > 0 or increase(rtd_elastic_lost_total[10m]) > 0 or increase(rtd_mqtt_lost_total[10m]) > 0 or increase(rtd_pubsub_lost_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A sink's backlog is full, and its oldest records are dropped"
