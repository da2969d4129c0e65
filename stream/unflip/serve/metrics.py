"""A snapshot as Prometheus metrics. docs/metrics.md lists them."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import HistogramMetricFamily

from unflip import __version__
from unflip.report.figures import Figures, headlines, part
from unflip.report.verdict import LEVELS
from unflip.runtime.snapshot import LATENCY_BUCKETS, Health, Snapshot
from unflip.serve import ranked_metrics, segment_metrics
from unflip.serve.families import counter, ends, gauge, render
from unflip.serve.liveness import Checkup, every_finding, verdict_at

MAX_PARTITIONS = 100
RATES = ("rho_pos", "rho_neg")
_AUDIT_OUTCOMES = ("answered", "expired", "unmatched", "repeated", "forgotten")


def render_figures(snapshot: Snapshot) -> bytes:
    """The metrics that change only with the snapshot."""
    summary = snapshot.summary
    parts = [_events, _quality, _audits, _decisions, _regret, _noise, _drift, _late_labels]
    parts += [_clock, _features, ranked_metrics.families, segment_metrics.families]
    families = [family for families_of in parts for family in families_of(summary)]
    families += _changes(snapshot), *_health(snapshot.health)
    return render([_info(summary), *families], _name(snapshot))


def render_ages(snapshot: Snapshot, now: float) -> bytes:
    """The metrics that must keep growing if the learner hangs."""
    return render(_ages(snapshot, now), _name(snapshot))


def render_scrape(moment: Checkup, requests: Iterable[Metric]) -> bytes:
    """All the metrics that are worked out anew for each scrape."""
    snapshot = moment.snapshot
    judged = render([*_verdict(moment), *requests], _name(snapshot))
    return judged + render_ages(snapshot, moment.now)


def _name(snapshot: Snapshot) -> str | None:
    summary: Figures = snapshot.summary
    return summary.get("name")


def _verdict(moment: Checkup) -> Iterator[Metric]:
    verdict = verdict_at(moment)
    found = {finding.name for finding in verdict.findings}
    findings = {name: {level: name in found} for name, level in every_finding().items()}
    meaning = "0 healthy, 1 too early to judge or unverified, 2 needs attention, 3 not learning."
    yield gauge("verdict", meaning, LEVELS.index(verdict.level))
    yield gauge("finding", "1 while the verdict has this finding.", findings, "finding", "level")


def _ages(snapshot: Snapshot, now: float) -> Iterator[Metric]:
    health = snapshot.health
    times = {
        "checkpoint": ("the last checkpoint", health.checkpoint_time),
        "snapshot": ("the learner reported", snapshot.time),
        "record": ("the last record", health.activity.last_record),
        "label": ("a label was last learned", health.activity.last_label),
    }
    for name, (what, time) in times.items():
        age = None if time is None else max(0.0, now - time)
        yield gauge(f"{name}_age_seconds", f"Time since {what}.", age)


def _info(summary: Figures) -> Metric:
    job = {summary["task"]: {summary["learner"]: {__version__: 1}}}
    return gauge("info", "What is running.", job, "task", "learner", "version")


def _events(summary: Figures) -> Iterator[Metric]:
    # An event that waits for its label may yet be learned, and a counter must not fall.
    settled = dict(summary["outcomes"])
    settled["unlabelled"] -= part(summary, "late_labels").get("waiting_events", 0)
    settled["unlabelled"] += part(summary, "label_buffer").get("learned_early", 0)
    reasons = summary["rejected_by_reason"]
    yield counter("read_events", "Records read from the source.", summary["events"])
    yield counter("events", "Records by their final outcome.", settled, "outcome")
    yield counter("rejected_events", "Records that could not be used.", reasons, "reason")
    yield counter("source_gaps", "Places where events may have been lost.", summary.get("gaps"))


def _quality(summary: Figures) -> Iterator[Metric]:
    scopes = {"stream": summary, "window": part(summary, "window")}
    values = {scope: figures.get("metrics") for scope, figures in scopes.items()}
    intervals = {
        scope: {metric: ends(pair) for metric, pair in part(figures, "intervals").items()}
        for scope, figures in scopes.items()
    }
    yield gauge("quality", "The model's metrics.", values, "scope", "basis", "metric")
    yield gauge(
        "quality_interval", "95% interval of an estimate.", intervals, "scope", "metric", "end"
    )
    yield gauge("window_events", "Events in the recent window.", scopes["window"].get("events"))
    leading = {scope: headlines(summary, recent=scope == "window") for scope in scopes}
    for name, meaning, figure in (
        ("headline", "The metrics that the pages lead with.", "value"),
        ("headline_trivial", "What a guess that ignores the features gets.", "trivial"),
    ):
        tree = {
            scope: {each.metric: {each.basis: getattr(each, figure)} for each in lines}
            for scope, lines in leading.items()
        }
        yield gauge(name, meaning, tree, "scope", "metric", "basis")


def _audits(summary: Figures) -> Iterator[Metric]:
    audits, basis = part(summary, "audits"), summary.get("basis")
    outcomes = {outcome: audits.get(outcome) for outcome in _AUDIT_OUTCOMES}
    yield gauge("basis_info", "What the estimates rest on.", basis and {basis: 1}, "basis")
    yield counter("audits_queued", "Events put on the audit queue.", audits.get("queued"))
    yield gauge("audits_waiting", "Queued events with no answer yet.", audits.get("waiting"))
    yield counter("audit_outcomes", "What became of audits.", outcomes, "outcome")
    yield gauge("audits_to_halve", "More audits to halve the interval.", audits.get("to_halve"))
    yield gauge("audits_to_settle", "Audits that would verify quality.", audits.get("to_settle"))
    yield counter("corrections", "Verified labels not drawn by chance.", audits.get("corrections"))


def _decisions(summary: Figures) -> Iterator[Metric]:
    decision = part(summary, "decision")
    threshold = decision.get("in_use") or decision.get("threshold")
    yield gauge("threshold", "Events above this are flagged.", threshold)
    yield gauge("flag_share", "The share of events to flag.", decision.get("flag_share"))
    yield gauge("frozen", "1 if the model does not learn.", summary.get("frozen"))


def _changes(snapshot: Snapshot) -> Metric:
    latest = {change["kind"]: change["time"] for change in snapshot.summary.get("changes") or []}
    if crashes := [point["time"] for point in snapshot.history if point.get("after_crash")]:
        latest["crash"] = crashes[-1]
    return gauge("change_timestamp_seconds", "When a change was last made.", latest, "kind")


def _regret(summary: Figures) -> Iterator[Metric]:
    total, per_event = summary["regret"], summary["regret_per_event"]
    yield gauge("regret", "Loss above that of the best fixed model.", total, "kind")
    yield gauge("regret_per_event", "Regret divided by its events.", per_event, "kind")


def _noise(summary: Figures) -> Iterator[Metric]:
    noise = part(summary, "noise")
    rates = {rate: noise.get(rate) for rate in RATES}
    intervals = {rate: ends(noise.get(f"{rate}_interval")) for rate in RATES}
    source = {noise["source"]: 1} if noise.get("source") else None
    yield gauge("noise_rate", "Chance that a true label arrives flipped.", rates, "rate")
    yield gauge("noise_rate_interval", "95% interval of a flip rate.", intervals, "rate", "end")
    blind = {name: it for name, it in part(noise, "if_random").items() if name != "matrix"}
    yield gauge("noise_if_random", "The noise, were errors random. Unverified.", blind, "figure")
    yield gauge("noise_info", "Where the flip rates come from.", source, "source")
    yield gauge("noise_identified", "0 if the data cannot fix the rates.", noise.get("identified"))
    yield gauge("noise_share", "Share of all label entries found noisy.", noise.get("share"))
    yield gauge("noise_recent_share", "The same, in the window.", noise.get("recent_share"))
    errors = {error: noise.get(error) for error in ("missing", "spurious")}
    yield gauge("tag_error_share", "How often tags are wrong, lately.", errors, "error")
    yield gauge("noise_wrong_share", "Share of labels or votes that are wrong.", noise.get("rate"))
    yield counter("audits", "Verified labels seen.", noise.get("audits"))


def _drift(summary: Figures) -> Iterator[Metric]:
    drift = part(summary, "drift")
    yield counter("drift_alarms", "Drift alarms raised.", drift.get("counts"), "signal")
    yield gauge("drift_active", "1 while a drift alarm is recent.", drift.get("active"), "signal")


def _late_labels(summary: Figures) -> Iterator[Metric]:
    late = part(summary, "late_labels")

    def by_side(count: str) -> dict[str, int | None]:
        return {side: late.get(f"{count}_{side}s") for side in ("event", "label")}

    yield gauge("late_waiting", "Held until the other half comes.", by_side("waiting"), "side")
    yield counter("late_joined", "Late labels joined to their events.", late.get("joined"))
    yield counter("late_dropped", "Dropped while still waiting.", by_side("dropped"), "side")
    yield counter("late_duplicates", "Ids that came twice.", by_side("duplicate"), "side")
    yield counter("late_revised", "Labels revised by a later record.", late.get("revised_labels"))
    held = part(summary, "label_buffer")
    yield gauge("late_buffer_bytes", "Memory held by what waits.", held.get("bytes"))
    yield gauge("late_buffer_limit_bytes", "The most that may be held.", held.get("byte_limit"))
    yield counter("late_evicted", "Left early, as the buffer was full.", held.get("evicted"))
    delays, coverage = part(summary, "delays"), part(summary, "coverage")
    ages = {delays.get("unit", ""): {it: delays.get(it) for it in ("median", "p90", "p99", "wait")}}
    yield gauge("report_delay", "How late reports come, and the wait.", ages, "unit", "statistic")
    judged = {it: coverage.get(it) for it in ("judged", "before_learning", "blocked", "explored")}
    yield counter("coverage_events", "Events that the figures cover, or do not.", judged, "kind")


def _clock(summary: Figures) -> Iterator[Metric]:
    clock = part(summary, "clock")
    odd = {kind: clock.get(kind) for kind in ("out_of_order", "missing", "far_ahead")}
    yield gauge("event_timestamp_seconds", "The events' own time.", clock.get("time"))
    yield counter("odd_times", "Records whose time did not move the clock.", odd, "kind")


def _features(summary: Figures) -> Iterator[Metric]:
    features = part(summary, "features")
    forest = part(summary, "forest")
    yield gauge("forest_awake", "0 while the trees earn nothing, and sleep.", forest.get("awake"))
    yield gauge("forest_trees", "Trees in the forest.", forest.get("trees"))
    yield gauge("feature_slots", "Feature slots in use.", features.get("slots"))
    yield gauge("feature_slots_capacity", "Feature slots in all.", features.get("capacity"))
    yield counter("feature_shared", "Values with no slot of their own.", features.get("shared"))


def _health(health: Health) -> Iterator[Metric]:
    lag = sum(health.lag.values()) if health.lag else None
    worst = dict(heapq.nlargest(MAX_PARTITIONS, health.lag.items(), key=lambda item: item[1]))
    yield gauge("source_up", "0 while the source is disconnected.", health.connected)
    yield gauge("outputs_up", "0 while an output cannot be written.", not health.outputs_down)
    yield gauge("rejecting", "1 while nearly every event is rejected.", health.rejecting)
    yield gauge("events_per_second", "Records read a second, lately.", health.events_per_second)
    yield gauge("lag_events", "Records not yet read, in all partitions.", lag)
    yield gauge("partition_lag_events", "Records not yet read.", worst, "partition")
    yield counter("lost_offsets", "Offsets deleted before they were read.", health.lost_offsets)
    bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
    yield HistogramMetricFamily(
        "unflip_batch_latency_seconds",
        "Time to score and learn one block of events.",
        buckets=list(zip(bounds, accumulate(health.latency_counts), strict=True)),
        sum_value=health.latency_sum,
    )
