"""A snapshot as Prometheus metrics. docs/metrics.md lists them."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from unflip import __version__
from unflip.runtime.snapshot import LATENCY_BUCKETS, Health, Snapshot, Summary
from unflip.serve.views import dirtiest_labels

MAX_LABELS = 50
MAX_PARTITIONS = 100
RATES = ("rho_pos", "rho_neg")


def render_figures(snapshot: Snapshot) -> bytes:
    """The metrics that change only with the snapshot."""
    summary = snapshot.summary
    parts = (_events, _quality, _regret, _noise, _drift, _late_labels, _features, _labels)
    families = [family for part in parts for family in part(summary)]
    return _render([_info(summary), *families, *_health(snapshot.health)])


def render_ages(snapshot: Snapshot, now: float) -> bytes:
    """The metrics that must keep growing if the learner hangs."""

    def age(time: float | None) -> float | None:
        return None if time is None else max(0.0, now - time)

    saved = snapshot.health.checkpoint_time
    return _render(
        [
            _gauge("checkpoint_age_seconds", "Time since the last checkpoint.", age(saved)),
            _gauge("snapshot_age_seconds", "Time since the learner reported.", age(snapshot.time)),
        ]
    )


def _info(summary: Summary) -> Metric:
    job = {summary["task"]: {summary["learner"]: {__version__: 1}}}
    return _gauge("info", "What is running.", job, "task", "learner", "version")


def _events(summary: Summary) -> Iterator[Metric]:
    # An event that waits for its label may yet be learned, and a counter must not fall.
    settled = dict(summary["outcomes"])
    settled["unlabelled"] -= _part(summary, "late_labels").get("waiting_events", 0)
    reasons = summary["rejected_by_reason"]
    yield _counter("read_events", "Records read from the source.", summary["events"])
    yield _counter("events", "Records by their final outcome.", settled, "outcome")
    yield _counter("rejected_events", "Records that could not be used.", reasons, "reason")


def _quality(summary: Summary) -> Iterator[Metric]:
    scopes = {"stream": summary, "window": _part(summary, "window")}
    values = {scope: figures.get("metrics") for scope, figures in scopes.items()}
    intervals = {
        scope: {metric: _ends(pair) for metric, pair in _part(figures, "intervals").items()}
        for scope, figures in scopes.items()
    }
    yield _gauge("quality", "The model's metrics.", values, "scope", "basis", "metric")
    yield _gauge(
        "quality_interval", "95% interval of an estimate.", intervals, "scope", "metric", "end"
    )
    yield _gauge("window_events", "Events in the recent window.", scopes["window"].get("events"))


def _regret(summary: Summary) -> Iterator[Metric]:
    total, per_event = summary["regret"], summary["regret_per_event"]
    yield _gauge("regret", "Loss above that of the best fixed model.", total, "kind")
    yield _gauge("regret_per_event", "Regret divided by its events.", per_event, "kind")


def _noise(summary: Summary) -> Iterator[Metric]:
    noise = _part(summary, "noise")
    rates = {rate: noise.get(rate) for rate in RATES}
    intervals = {rate: _ends(noise.get(f"{rate}_interval")) for rate in RATES}
    source = {noise["source"]: 1} if noise.get("source") else None
    yield _gauge("noise_rate", "Chance that a true label arrives flipped.", rates, "rate")
    yield _gauge("noise_rate_interval", "95% interval of a flip rate.", intervals, "rate", "end")
    yield _gauge("noise_info", "Where the flip rates come from.", source, "source")
    yield _gauge("noise_identified", "0 if the data cannot fix the rates.", noise.get("identified"))
    yield _gauge("noise_share", "Share of all label entries found noisy.", noise.get("share"))
    yield _counter("audits", "Verified labels seen.", noise.get("audits"))


def _drift(summary: Summary) -> Iterator[Metric]:
    drift = _part(summary, "drift")
    yield _counter("drift_alarms", "Drift alarms raised.", drift.get("counts"), "signal")
    yield _gauge("drift_active", "1 while a drift alarm is recent.", drift.get("active"), "signal")


def _late_labels(summary: Summary) -> Iterator[Metric]:
    late = _part(summary, "late_labels")

    def by_side(count: str) -> dict[str, int | None]:
        return {side: late.get(f"{count}_{side}s") for side in ("event", "label")}

    yield _gauge("late_waiting", "Held until the other half comes.", by_side("waiting"), "side")
    yield _counter("late_joined", "Late labels joined to their events.", late.get("joined"))
    yield _counter("late_dropped", "Dropped while still waiting.", by_side("dropped"), "side")
    yield _counter("late_duplicates", "Ids that came twice.", by_side("duplicate"), "side")


def _features(summary: Summary) -> Iterator[Metric]:
    features = _part(summary, "features")
    yield _gauge("feature_slots", "Feature slots in use.", features.get("slots"))
    yield _gauge("feature_slots_capacity", "Feature slots in all.", features.get("capacity"))
    yield _counter("feature_shared", "Values with no slot of their own.", features.get("shared"))


def _labels(summary: Summary) -> Iterator[Metric]:
    shown = dict(dirtiest_labels(summary, MAX_LABELS))
    noise = {name: label["noise"] for name, label in shown.items()}
    positives = {name: label["positives"] for name, label in shown.items()}
    quality = {
        name: {basis: label[basis] for basis in ("observed", "true")}
        for name, label in shown.items()
    }
    yield _gauge("labels", "Distinct labels seen.", len(_part(summary, "labels")) or None)
    yield _gauge("label_noise_share", "Share of a label's entries found noisy.", noise, "label")
    yield _counter("label_positives", "Events that carried a label.", positives, "label")
    yield _gauge("label_quality", "A label's metrics.", quality, "label", "basis", "metric")


def _health(health: Health) -> Iterator[Metric]:
    lag = sum(health.lag.values()) if health.lag else None
    worst = dict(heapq.nlargest(MAX_PARTITIONS, health.lag.items(), key=lambda item: item[1]))
    yield _gauge("source_up", "0 while the source is disconnected.", health.connected)
    yield _gauge("rejecting", "1 while nearly every event is rejected.", health.rejecting)
    yield _gauge("events_per_second", "Records read a second, lately.", health.events_per_second)
    yield _gauge("lag_events", "Records not yet read, in all partitions.", lag)
    yield _gauge("partition_lag_events", "Records not yet read.", worst, "partition")
    yield _counter("lost_offsets", "Offsets deleted before they were read.", health.lost_offsets)
    bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
    yield HistogramMetricFamily(
        "unflip_batch_latency_seconds",
        "Time to score and learn one block of events.",
        buckets=list(zip(bounds, accumulate(health.latency_counts), strict=True)),
        sum_value=health.latency_sum,
    )


def _part(figures: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """A part of the summary; empty where this job has none."""
    return figures.get(key) or {}


def _ends(interval: tuple[float, float] | None) -> dict[str, float] | None:
    return None if interval is None else {"low": interval[0], "high": interval[1]}


def _gauge(name: str, meaning: str, tree: Any, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"unflip_{name}", meaning, labels=labels), tree)


def _counter(name: str, meaning: str, tree: Any, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"unflip_{name}", meaning, labels=labels), tree)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, tree: Any, *path: str) -> Metric:
    """Add each leaf of nested dicts as a sample, labelled by its keys. A null adds none."""
    if isinstance(tree, dict):
        for key, branch in tree.items():
            _filled(family, branch, *path, key)
    elif tree is not None:
        family.add_metric(path, float(tree))
    return family


@dataclass(eq=False)
class _Collector:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return [family for family in self.families if family.samples]


def _render(families: list[Metric]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(families))
    return generate_latest(registry)
