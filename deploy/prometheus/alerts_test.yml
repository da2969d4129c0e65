# promtool test rules deploy/prometheus/alerts_test.yml
# Each test has an instance that must fire and one that must not.
rule_files: [alerts.yml]

tests:
  - name: a lasting drop in quality fires for either task, and a short dip does not
    interval: 1m
    input_series:
      - series: unflip_quality{instance="binary", scope="stream", basis="estimated", metric="accuracy"}
        values: 0.9x40
      - series: unflip_quality{instance="binary", scope="window", basis="estimated", metric="accuracy"}
        values: 0.9x10 0.8x30
      - series: unflip_quality{instance="tags", scope="stream", basis="observed", metric="average_precision"}
        values: 0.7x40
      - series: unflip_quality{instance="tags", scope="window", basis="observed", metric="average_precision"}
        values: 0.7x10 0.5x30
      - series: unflip_quality{instance="dip", scope="stream", basis="estimated", metric="accuracy"}
        values: 0.9x40
      - series: unflip_quality{instance="dip", scope="window", basis="estimated", metric="accuracy"}
        values: 0.9x25 0.6x2 0.9x11
    alert_rule_test:
      - alertname: UnflipQualityDrop
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: binary, basis: estimated, metric: accuracy, severity: warning}
            exp_annotations: {summary: Recent accuracy is 10% below the whole stream's.}
          - exp_labels: {instance: tags, basis: observed, metric: average_precision, severity: warning}
            exp_annotations: {summary: Recent average_precision is 20% below the whole stream's.}

  - name: growing lag fires, and a backlog that shrinks does not
    interval: 1m
    input_series:
      - {series: 'unflip_lag_events{instance="slow"}', values: 0+5000x30}
      - {series: 'unflip_lag_events{instance="catching-up"}', values: 900000-5000x30}
      - {series: 'unflip_lag_events{instance="level"}', values: 200x30}
    alert_rule_test:
      - alertname: UnflipLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: slow, severity: warning}
            exp_annotations: {summary: The learner is 100k records behind and not catching up.}

  - name: a large share of rejects fires, and old rejects do not after a resume
    interval: 1m
    input_series:
      - {series: 'unflip_read_events_total{instance="broken"}', values: 0+1000x30}
      - {series: 'unflip_events_total{instance="broken", outcome="rejected"}', values: 0+200x30}
      - {series: 'unflip_read_events_total{instance="resumed"}', values: 100000+1000x17 110000+1000x12}
      - {series: 'unflip_events_total{instance="resumed", outcome="rejected"}', values: 50000+1x17 50010+1x12}
    alert_rule_test:
      - alertname: UnflipRejects
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: broken, severity: warning}
            exp_annotations: {summary: 20% of records are rejected.}

  - name: unsaved events fire, and an old checkpoint on a quiet topic does not
    interval: 1m
    input_series:
      - {series: 'unflip_read_events_total{instance="stale"}', values: 0+1000x30}
      - {series: 'unflip_checkpoint_age_seconds{instance="stale"}', values: 0+60x30}
      - {series: 'unflip_read_events_total{instance="never"}', values: 0+1000x30}
      - {series: 'unflip_read_events_total{instance="saved"}', values: 0+1000x30}
      - {series: 'unflip_checkpoint_age_seconds{instance="saved"}', values: 20x30}
      - {series: 'unflip_read_events_total{instance="quiet"}', values: 1000x30}
      - {series: 'unflip_checkpoint_age_seconds{instance="quiet"}', values: 0+60x30}
    alert_rule_test:
      - alertname: UnflipStaleCheckpoint
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: stale, severity: warning}
            exp_annotations: &unsaved
              summary: Events are being read, but no checkpoint was written for 15 minutes.
          - exp_labels: {instance: never, severity: warning}
            exp_annotations: *unsaved

  - name: lost offsets fire for an hour, also when they were lost before the first scrape
    interval: 1m
    input_series:
      - {series: 'unflip_lost_offsets_total{instance="at-start"}', values: 500x90}
      - {series: 'unflip_lost_offsets_total{instance="none"}', values: 0x90}
    alert_rule_test:
      - alertname: UnflipLostOffsets
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: at-start, severity: warning}
            exp_annotations: {summary: Records were deleted from the topic before they were read.}
      - {alertname: UnflipLostOffsets, eval_time: 70m, exp_alerts: []}

  - name: each flag raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="unflip", instance="ill"}', values: 0x70}
      - {series: 'up{job="unflip", instance="well"}', values: 1x70}
      - {series: 'unflip_source_up{instance="ill"}', values: 0x70}
      - {series: 'unflip_source_up{instance="well"}', values: 1x70}
      - {series: 'unflip_snapshot_age_seconds{instance="ill"}', values: 0+60x70}
      - {series: 'unflip_snapshot_age_seconds{instance="well"}', values: 1x70}
      - {series: 'unflip_rejecting{instance="ill"}', values: 1x70}
      - {series: 'unflip_rejecting{instance="well"}', values: 0x70}
      - {series: 'unflip_drift_active{instance="ill", signal="rho_pos"}', values: 1x70}
      - {series: 'unflip_drift_active{instance="well", signal="rho_pos"}', values: 0x70}
      - {series: 'unflip_noise_identified{instance="ill"}', values: 0x70}
      - {series: 'unflip_noise_identified{instance="well"}', values: 0x10 1x59}
    alert_rule_test:
      - alertname: UnflipDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: unflip, instance: ill, severity: critical}
            exp_annotations: {summary: unflip does not answer.}
      - alertname: UnflipSourceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations: {summary: The source is disconnected.}
      - alertname: UnflipStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations: {summary: The learner has not reported for 10m 0s.}
      - alertname: UnflipRejectingEverything
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations: {summary: "Nearly every record is rejected. Has the producer's format changed?"}
      - alertname: UnflipDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: ill, signal: rho_pos, severity: info}
            exp_annotations: {summary: Drift alarm on rho_pos.}
      - alertname: UnflipRatesNotIdentified
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: ill, severity: info}
            exp_annotations:
              summary: The data cannot identify the flip rates. Audit a small random share of events.
