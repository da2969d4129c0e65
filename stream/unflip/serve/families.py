"""Nested figures as Prometheus families, and families as the text of a scrape."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily


def gauge(name: str, meaning: str, tree: Any, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"unflip_{name}", meaning, labels=labels), tree)


def counter(name: str, meaning: str, tree: Any, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"unflip_{name}", meaning, labels=labels), tree)


def ends(interval: tuple[float, float] | None) -> dict[str, float] | None:
    return None if interval is None else {"low": interval[0], "high": interval[1]}


def render(families: Iterable[Metric], model: str | None) -> bytes:
    """A model's name becomes a label of every series."""
    named = {"model": model} if model else {}
    filled = [family for family in families if family.samples]
    for family in filled:
        family.samples = [
            sample._replace(labels=sample.labels | named)
            for sample in family.samples
            if not sample.name.endswith("_created")
        ]
    registry = CollectorRegistry()
    registry.register(_Collector(filled))
    return generate_latest(registry)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, tree: Any, *path: str) -> Metric:
    """Add each leaf of nested dicts as a sample, labelled by its keys. A null adds none."""
    if isinstance(tree, dict):
        for key, branch in tree.items():
            _filled(family, branch, *path, key.encode(errors="backslashreplace").decode())
    elif tree is not None:
        family.add_metric(path, float(tree))
    return family


@dataclass(eq=False)
class _Collector:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families
