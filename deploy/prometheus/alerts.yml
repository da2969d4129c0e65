# unflip judges itself once, for its page and for these rules: see "The verdict" in docs/metrics.md.
# A rule only says how long a finding must last, and how much it matters.
groups:
  - name: unflip-model
    rules:
      # One figure for each job. Without evidence it is only agreement with the labels, as `basis` says.
      - record: unflip:main_quality
        expr: >-
          unflip_quality{basis="estimated", metric="accuracy"}
          or ignoring(basis) unflip_quality{basis="observed", metric="accuracy"}
          or ignoring(basis, metric) unflip_quality{basis="estimated", metric="average_precision"}
          or ignoring(basis, metric) unflip_quality{basis="observed", metric="average_precision"}
          or ignoring(basis, metric) unflip_quality{basis="estimated", metric="micro_f1"}
          or ignoring(basis, metric) unflip_quality{basis="observed", metric="micro_f1"}

      - alert: UnflipNoSkill
        expr: unflip_finding{finding="no_skill"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Recent predictions are no better than a guess that ignores the features.

      - alert: UnflipOutcomesHidden
        expr: unflip_finding{finding="outcomes_hidden"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Blocked events hide how good the model is.

      - alert: UnflipLowRecall
        expr: unflip_finding{finding="low_recall"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The model finds under a tenth of the positives.

      - alert: UnflipBelowTrivial
        expr: unflip_finding{finding="below_trivial"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Recent accuracy is below that of always guessing the commoner class.

      - alert: UnflipQualityDrop
        expr: unflip_finding{finding="quality_drop"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Recent quality is over 5 points below the whole stream's.

      - alert: UnflipDrift
        expr: unflip_finding{finding="drift"} == 1
        labels: {severity: info}
        annotations:
          summary: A drift alarm was raised. The dashboard lists it.

      - alert: UnflipMissingField
        expr: unflip_finding{finding="missing_field"} == 1
        labels: {severity: warning}
        annotations:
          summary: A field has gone missing from the events. The dashboard names it.

      - alert: UnflipRescaledField
        expr: unflip_finding{finding="rescaled_field"} == 1
        labels: {severity: warning}
        annotations:
          summary: A field seems to have changed its unit. The dashboard names it.

      - alert: UnflipRatesNotIdentified
        expr: unflip_finding{finding="not_identified"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The data cannot identify the flip rates. Audit a small random share of events.

      - alert: UnflipEstimateRefuted
        expr: unflip_finding{finding="refuted"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The true labels put the model far below its estimated quality.

      - alert: UnflipUncertain
        expr: unflip_finding{finding="uncertain"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The interval of the leading metric is over 20 points wide. More audits would narrow it.

      - alert: UnflipPoorLabellers
        expr: unflip_finding{finding="poor_labellers"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A labeller is guessing, inverting or getting worse.

  - name: unflip-stream
    rules:
      # A target is unflip's if it has ever answered as unflip, whatever its scrape job is named.
      # One that has never answered is known by its job's name, or by the manifest's label.
      - record: unflip:up
        expr: >-
          up and on (job, instance) (unflip_info or last_over_time(unflip:up[1d]))
          or up{job="unflip"} or up{app_kubernetes_io_name="unflip"}

      # A target that has left service discovery has no `up`, so its model is missed for a day.
      - alert: UnflipDown
        expr: >-
          unflip:up == 0
          or group by (job, model) (last_over_time(unflip_info[1d]))
          unless on (job, model) unflip_info unless on (job) unflip:up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: unflip does not answer.

      - alert: UnflipSourceDown
        expr: unflip_finding{finding="source_down"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The source is disconnected.

      - alert: UnflipOutputDown
        expr: unflip_finding{finding="output_down"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An output cannot be written.

      - alert: UnflipStalled
        expr: unflip_finding{finding="stalled"} == 1
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: The learner has stopped reporting.

      - alert: UnflipRejectingEverything
        expr: unflip_finding{finding="rejecting"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nearly every record is rejected. Has the producer's format changed?"

      - alert: UnflipSilent
        expr: unflip_finding{finding="silent"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The source is connected, but no record comes.

      - alert: UnflipNoLabels
        expr: unflip_finding{finding="no_labels"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Records come, but no label does.

      - alert: UnflipLag
        expr: unflip_finding{finding="behind"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The learner is far behind its source, and not catching up.

      - alert: UnflipRejects
        expr: unflip_finding{finding="rejects"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of recent records are rejected.

      - alert: UnflipLostOffsets
        expr: unflip_finding{finding="lost_records"} == 1
        labels: {severity: warning}
        annotations:
          summary: Records were deleted before they were read.

      - alert: UnflipStaleCheckpoint
        expr: unflip_finding{finding="unsaved"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events are being read, but no checkpoint was written for 15 minutes.
