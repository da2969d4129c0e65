"""Snapshots with known figures, in the shape that docs/summary.md describes."""

import time

from unflip.runtime.history import History
from unflip.runtime.snapshot import Health, Snapshot

MARKUP = '</script><img src=x onerror="alert(1)"><b>&amp;\\\n<!--'


def binary_summary(**changes):
    observed = {"accuracy": 0.7, "am": 0.69, "precision": None, "auc": 0.75, "log_loss": 0.6}
    metrics = {"observed": observed, "estimated": {**observed, "accuracy": 0.9}, "true": None}
    recent = {**metrics, "estimated": {**observed, "accuracy": 0.91}}
    summary = {
        "task": "binary",
        "learner": "auto",
        "events": 10_000,
        "learned": 9_900,
        "unlabelled": 60,
        "rejected": 7,
        "outcomes": {
            "learned": 9_900,
            "unlabelled": 60,
            "rejected": 7,
            "tombstone": 3,
            "label_only": 30,
        },
        "rejected_by_reason": {"malformed": 5, "not_finite": 2, "bad_label": 0},
        "recent_rejects": [{"where": "log line 4", "reason": "not_finite", "detail": "x is 'inf'"}],
        "noise": {
            "source": "estimated",
            "rho_pos": 0.3,
            "rho_neg": 0.1,
            "rho_pos_interval": [0.27, 0.33],
            "rho_neg_interval": [0.08, 0.12],
            "identified": True,
            "audits": 12,
        },
        "metrics": {**metrics, "test": None},
        "intervals": {"accuracy": [0.88, 0.92], "precision": None},
        "window": {"events": 2000, "metrics": recent, "intervals": {"accuracy": [0.87, 0.95]}},
        "regret": {"bound": None, "certificate": 99.0, "window": 4.0, "exact": None},
        "regret_per_event": {"bound": None, "certificate": 0.01, "window": 0.002, "exact": None},
        "drift": {
            "alarms": [{"learned": 5_000, "signal": "rho_pos"}],
            "counts": {"rho_pos": 1, "rho_neg": 0, "quality": 0},
            "active": {"rho_pos": False, "rho_neg": False, "quality": False},
        },
        "suspects": [{"event": 17, "id": "a17", "label": True, "correction": False, "doubt": 0.97}],
        "late_labels": {
            "waiting_events": 40,
            "waiting_labels": 2,
            "joined": 28,
            "dropped_events": 20,
            "dropped_labels": 0,
            "duplicate_events": 1,
            "duplicate_labels": 4,
        },
        "fields": {"x": {"read_as": "number"}},
        "features": {"slots": 31, "capacity": 2**18, "shared": 0},
        "warnings": [],
    }
    return summary | changes


def multilabel_summary(names=("cat", "dog", "owl"), **changes):
    """The later a label is among `names`, the noisier."""
    observed = {"average_precision": 0.8, "ranking_loss": 0.1, "micro_f1": 0.6, "coverage": 2.5}
    metrics = {"observed": observed, "estimated": None, "true": None}
    per_label = {"precision": 0.5, "recall": None, "f1": 0.4, "hamming_loss": 0.2}
    unknown = dict.fromkeys(["rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval"])
    suspect = {
        "event": 17,
        "id": None,
        "label": names[0],
        "correction": False,
        "seen": 1,
        "noise": 2,
    }
    summary = binary_summary(
        task="multilabel",
        learner="nmld",
        noise={"source": "estimated", **unknown, "identified": None, "audits": 0, "share": 0.04},
        metrics={**metrics, "test": None},
        intervals={},
        window={"events": 2000, "metrics": metrics, "intervals": {}},
        drift={"alarms": [], "counts": {}, "active": {}},
        suspects=[suspect],
        labels={
            name: {"positives": 9, "noise": rank / len(names), "observed": per_label, "true": None}
            for rank, name in enumerate(names)
        },
    )
    return summary | changes


def snapshot_of(summary, points=5, **health):
    """A snapshot taken now, whose history climbs to the summary's counts a second at a time."""
    now = time.time()
    health = Health(**{"source": "kafka://broker:9092/events", "events_per_second": 500.0} | health)
    history = History()
    for step in range(1, points + 1):
        counts = {key: summary[key] * step // points for key in ("events", "learned", "rejected")}
        history.add(summary | counts, health, now - points + step)
    return Snapshot(summary, health, history.points, now)
