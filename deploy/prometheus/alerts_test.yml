# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a target that fails fires, and one that answers does not
    interval: 1m
    input_series:
      - {series: 'up{job="unflip", instance="ill"}', values: 0x10}
      - {series: 'up{job="unflip", instance="well"}', values: 1x10}
    alert_rule_test:
      - alertname: UnflipDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: unflip, instance: ill, severity: critical}
            exp_annotations: {summary: unflip does not answer.}

  - name: under another job's name, only a target of unflip's fires, however long it fails
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="ill"}', values: 1x5 0x1600}
      - {series: 'unflip_info{job="pods", instance="ill", model="a"}', values: 1x5 stale}
      - {series: 'up{job="pods", instance="well"}', values: 1x1600}
      - {series: 'unflip_info{job="pods", instance="well", model="b"}', values: 1x1600}
      - {series: 'up{job="pods", instance="another program"}', values: 0x1600}
    alert_rule_test:
      - {alertname: UnflipDown, eval_time: 5m, exp_alerts: []}
      - alertname: UnflipDown
        eval_time: 10m
        exp_alerts: &ill
          - exp_labels: {job: pods, instance: ill, severity: critical}
            exp_annotations: {summary: unflip does not answer.}
      - {alertname: UnflipDown, eval_time: 26h, exp_alerts: *ill}

  - name: a pod of the manifest that never starts fires
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="ill", app_kubernetes_io_name="unflip"}', values: 0x10}
    alert_rule_test:
      - alertname: UnflipDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: pods, instance: ill, app_kubernetes_io_name: unflip, severity: critical}
            exp_annotations: {summary: unflip does not answer.}

  - name: a model that vanishes fires, and one that moves to another address does not
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="gone"}', values: 1x5 stale}
      - {series: 'unflip_info{job="pods", instance="gone", model="a"}', values: 1x5 stale}
      - {series: 'up{job="pods", instance="old"}', values: 1x5 stale}
      - {series: 'unflip_info{job="pods", instance="old", model="b"}', values: 1x5 stale}
      - {series: 'up{job="pods", instance="new"}', values: _x7 1x5}
      - {series: 'unflip_info{job="pods", instance="new", model="b"}', values: _x7 1x5}
    alert_rule_test:
      - {alertname: UnflipDown, eval_time: 5m, exp_alerts: []}
      - alertname: UnflipDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: pods, model: a, severity: critical}
            exp_annotations: {summary: unflip does not answer.}

  - name: each job has one main quality
    interval: 1m
    input_series:
      - {series: 'unflip_quality{instance="binary", basis="estimated", metric="accuracy"}', values: 0.9x1}
      - {series: 'unflip_quality{instance="binary", basis="observed", metric="average_precision"}', values: 0.5x1}
      - {series: 'unflip_quality{instance="tags", basis="observed", metric="average_precision"}', values: 0.7x1}
    promql_expr_test:
      - expr: sum by (instance) (unflip:main_quality)
        eval_time: 1m
        exp_samples:
          - {labels: '{instance="binary"}', value: 0.9}
          - {labels: '{instance="tags"}', value: 0.7}

  # Each finding lasts for one model. For the other it is too brief, or absent where any would fire.
  - name: a finding that lasts fires its alert
    interval: 1m
    input_series:
      - {series: 'unflip_finding{model="ill", finding="no_skill"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="no_skill"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="outcomes_hidden"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="outcomes_hidden"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="low_recall"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="low_recall"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="below_trivial"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="below_trivial"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="quality_drop"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="quality_drop"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="drift"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="drift"}', values: 0x70}
      - {series: 'unflip_finding{model="ill", finding="missing_field"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="missing_field"}', values: 0x70}
      - {series: 'unflip_finding{model="ill", finding="rescaled_field"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="rescaled_field"}', values: 0x70}
      - {series: 'unflip_finding{model="ill", finding="not_identified"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="not_identified"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="refuted"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="refuted"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="uncertain"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="uncertain"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="poor_labellers"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="poor_labellers"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="source_down"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="source_down"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="output_down"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="output_down"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="stalled"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="stalled"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="rejecting"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="rejecting"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="silent"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="silent"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="no_labels"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="no_labels"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="behind"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="behind"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="rejects"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="rejects"}', values: 0x69 1}
      - {series: 'unflip_finding{model="ill", finding="lost_records"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="lost_records"}', values: 0x70}
      - {series: 'unflip_finding{model="ill", finding="unsaved"}', values: 1x70}
      - {series: 'unflip_finding{model="well", finding="unsaved"}', values: 0x69 1}
    alert_rule_test:
      - alertname: UnflipNoSkill
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: no_skill, severity: warning}
            exp_annotations:
              summary: Recent predictions are no better than a guess that ignores the features.
      - alertname: UnflipOutcomesHidden
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: outcomes_hidden, severity: warning}
            exp_annotations:
              summary: Blocked events hide how good the model is.
      - alertname: UnflipLowRecall
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: low_recall, severity: warning}
            exp_annotations:
              summary: The model finds under a tenth of the positives.
      - alertname: UnflipBelowTrivial
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: below_trivial, severity: warning}
            exp_annotations:
              summary: Recent accuracy is below that of always guessing the commoner class.
      - alertname: UnflipQualityDrop
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: quality_drop, severity: warning}
            exp_annotations:
              summary: Recent quality is over 5 points below the whole stream's.
      - alertname: UnflipDrift
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: drift, severity: info}
            exp_annotations:
              summary: A drift alarm was raised. The dashboard lists it.
      - alertname: UnflipMissingField
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: missing_field, severity: warning}
            exp_annotations:
              summary: A field has gone missing from the events. The dashboard names it.
      - alertname: UnflipRescaledField
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: rescaled_field, severity: warning}
            exp_annotations:
              summary: A field seems to have changed its unit. The dashboard names it.
      - alertname: UnflipRatesNotIdentified
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: not_identified, severity: info}
            exp_annotations:
              summary: The data cannot identify the flip rates. Audit a small random share of events.
      - alertname: UnflipEstimateRefuted
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: refuted, severity: warning}
            exp_annotations:
              summary: The true labels put the model far below its estimated quality.
      - alertname: UnflipUncertain
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: uncertain, severity: info}
            exp_annotations:
              summary: The interval of the leading metric is over 20 points wide. More audits would narrow it.
      - alertname: UnflipPoorLabellers
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: poor_labellers, severity: info}
            exp_annotations:
              summary: A labeller is guessing, inverting or getting worse.
      - alertname: UnflipSourceDown
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: source_down, severity: critical}
            exp_annotations:
              summary: The source is disconnected.
      - alertname: UnflipOutputDown
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: output_down, severity: critical}
            exp_annotations:
              summary: An output cannot be written.
      - alertname: UnflipStalled
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: stalled, severity: critical}
            exp_annotations:
              summary: The learner has stopped reporting.
      - alertname: UnflipRejectingEverything
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: rejecting, severity: critical}
            exp_annotations:
              summary: "Nearly every record is rejected. Has the producer's format changed?"
      - alertname: UnflipSilent
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: silent, severity: warning}
            exp_annotations:
              summary: The source is connected, but no record comes.
      - alertname: UnflipNoLabels
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: no_labels, severity: warning}
            exp_annotations:
              summary: Records come, but no label does.
      - alertname: UnflipLag
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: behind, severity: warning}
            exp_annotations:
              summary: The learner is far behind its source, and not catching up.
      - alertname: UnflipRejects
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: rejects, severity: warning}
            exp_annotations:
              summary: Over 5% of recent records are rejected.
      - alertname: UnflipLostOffsets
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: lost_records, severity: warning}
            exp_annotations:
              summary: Records were deleted before they were read.
      - alertname: UnflipStaleCheckpoint
        eval_time: 70m
        exp_alerts:
          - exp_labels: {model: ill, finding: unsaved, severity: warning}
            exp_annotations:
              summary: Events are being read, but no checkpoint was written for 15 minutes.
