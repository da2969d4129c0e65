groups:
  - name: unflip-model
    rules:
      # Multi-label jobs have no estimated basis, so they are judged on what is observed.
      - record: unflip:main_quality
        expr: >-
          unflip_quality{basis="estimated", metric="accuracy"}
          or unflip_quality{basis="observed", metric="average_precision"}

      - alert: UnflipQualityDrop
        expr: >-
          unflip:main_quality{scope="stream"}
          - ignoring(scope) avg_over_time(unflip:main_quality{scope="window"}[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Recent {{ $labels.metric }} is {{ $value | humanizePercentage }} below the whole stream's."

      - alert: UnflipDrift
        expr: unflip_drift_active == 1
        labels: {severity: info}
        annotations:
          summary: "Drift alarm on {{ $labels.signal }}."

      - alert: UnflipRatesNotIdentified
        expr: unflip_noise_identified == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The data cannot identify the flip rates. Audit a small random share of events.

  - name: unflip-stream
    rules:
      - alert: UnflipDown
        expr: up{job="unflip"} == 0 or absent(up{job="unflip"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: unflip does not answer.

      - alert: UnflipSourceDown
        expr: unflip_source_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The source is disconnected.

      - alert: UnflipStalled
        expr: unflip_snapshot_age_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "The learner has not reported for {{ $value | humanizeDuration }}."

      # A backlog that is being worked off needs nobody.
      - alert: UnflipLag
        expr: unflip_lag_events > 10000 and delta(unflip_lag_events[5m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The learner is {{ $value | humanize }} records behind and not catching up."

      # `for` outlasts the range, since a resume from a checkpoint distorts rates for that long.
      - alert: UnflipRejects
        expr: >-
          rate(unflip_events_total{outcome="rejected"}[5m])
          / ignoring(outcome) rate(unflip_read_events_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of records are rejected."

      - alert: UnflipRejectingEverything
        expr: unflip_rejecting == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Nearly every record is rejected. Has the producer's format changed?

      - alert: UnflipLostOffsets
        expr: >-
          unflip_lost_offsets_total > 0
          unless unflip_lost_offsets_total == unflip_lost_offsets_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: Records were deleted from the topic before they were read.

      # Also fires if there has never been a checkpoint. A quiet topic has nothing to save.
      - alert: UnflipStaleCheckpoint
        expr: increase(unflip_read_events_total[15m]) > 0 unless unflip_checkpoint_age_seconds < 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events are being read, but no checkpoint was written for 15 minutes.
