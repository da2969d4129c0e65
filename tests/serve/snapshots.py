"""Snapshots with known figures, in the shape that docs/summary.md describes."""

import time
from dataclasses import replace

from unflip.runtime.history import History
from unflip.runtime.snapshot import Activity, Health, Snapshot

MARKUP = '</script><img src=x onerror="alert(1)"><b>&amp;\\\n<!--'
LONG_ID = 1234567890123456789
SECRET = "4111 1111"  # in every event's contents, and nowhere else


def event_row(**changes):
    row = {"event": 17, "id": LONG_ID, "source": "mail.csv", "line": 18}
    return row | {"record": {"size": 0.25, "text": f"pay to {SECRET}"}} | changes


def threshold_row(threshold, flagged, precision, recall):
    figures = {"precision": precision, "recall": recall}
    return {
        "threshold": threshold,
        "flagged": flagged,
        **figures,
        "intervals": {name: [value - 0.02, value + 0.02] for name, value in figures.items()},
        "observed": {name: value - 0.1 for name, value in figures.items()},
    }


def binary_summary(**changes):
    observed = {"accuracy": 0.7, "am": 0.69, "precision": None, "recall": 0.6, "auc": 0.75}
    metrics = {"observed": observed, "estimated": {**observed, "accuracy": 0.9}, "true": None}
    recent = {**metrics, "estimated": {**observed, "accuracy": 0.91}}
    trivial = {"accuracy": 0.6, "positive_share": 0.4, "beaten": True}
    trivial |= {"labels": 2000, "positive_labels": 800}
    suspect = {"label": True, "correction": False, "class": "spam", "correction_class": "ham"}
    reject = {"where": "log line 4", "reason": "not_finite", "detail": f"x is '{SECRET}'"}
    summary = {
        "task": "binary",
        "learner": "auto",
        "frozen": False,
        "passes": 1,
        "gaps": 0,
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
        "recent_rejects": [reject | {"id": LONG_ID + 1, "record": f"4,{SECRET}"}],
        "basis": "audits",
        "noise": {
            "source": "estimated",
            "rho_pos": 0.3,
            "rho_neg": 0.1,
            "rho_pos_interval": [0.27, 0.33],
            "rho_neg_interval": [0.08, 0.12],
            "identified": True,
            "if_random": {"rho_pos": 0.28, "rho_neg": 0.1},
            "audits": 12,
        },
        "audits": {
            **dict.fromkeys(["expired", "unmatched", "repeated", "corrections", "forgotten"], 0),
            "used": 12,
            "queued": 13,
            "answered": 12,
            "waiting": 1,
            "to_halve": 480,
            "to_settle": 0,
            "assumption": "holds",
            "queue": [event_row(label="spam", prediction=False, chance=0.2) | {"class": "ham"}],
        },
        "metrics": {**metrics, "test": None},
        "intervals": {"accuracy": [0.88, 0.92], "precision": None},
        "trivial": trivial,
        "window": {
            "events": 2000,
            "metrics": recent,
            "intervals": {"accuracy": [0.87, 0.95]},
            "trivial": trivial,
        },
        "thresholds": [threshold_row(0.25, 0.5, 0.7, 0.95), threshold_row(0.75, 0.3, 0.97, 0.65)],
        "decision": {"threshold": 0.5, "flag_share": None, "utility": "accuracy", "in_use": 0.5},
        "regret": {"bound": None, "certificate": 99.0, "window": 4.0, "exact": None},
        "regret_per_event": {"bound": None, "certificate": 0.01, "window": 0.002, "exact": None},
        "drift": {
            "alarms": [{"learned": 5_000, "signal": "rho_pos", "before": 0.1, "after": 0.3}],
            "counts": {"rho_pos": 1, "rho_neg": 0, "quality": 0},
            "active": {"rho_pos": False, "rho_neg": False, "quality": False},
        },
        "changes": [],
        "suspects": [event_row(**suspect, doubt=0.97)],
        "late_labels": {
            "waiting_events": 40,
            "waiting_labels": 2,
            "joined": 28,
            "dropped_events": 20,
            "dropped_labels": 0,
            "duplicate_events": 1,
            "duplicate_labels": 4,
            "revised_labels": 0,
        },
        "label_buffer": {"bytes": 4096, "byte_limit": 2**31, "evicted": 0},
        "forest": {"awake": True, "trees": 64},
        "clock": None,
        "periods": None,
        "fields": {"size": {"read_as": "number"}, "text": {"read_as": "text"}},
        "features": {
            "slots": 31,
            "capacity": 2**18,
            "shared": 0,
            "strongest": [
                {"feature": "size", "importance": 0.6},
                {"feature": f"text:{SECRET}", "importance": 0.3},
            ],
        },
        "warnings": [],
    }
    return summary | changes


def _other_summary(observed, trivial, **changes):
    metrics = {"observed": observed, "estimated": None, "true": None}
    summary = binary_summary(
        basis=None,
        audits=None,
        thresholds=None,
        metrics={**metrics, "test": None},
        intervals={},
        trivial=trivial,
        window={"events": 2000, "metrics": metrics, "intervals": {}, "trivial": trivial},
        drift={"alarms": [], "counts": {}, "active": {}},
    )
    return summary | changes


def multilabel_summary(names=("cat", "dog", "owl"), **changes):
    """The later a tag is among `names`, the dirtier, and the rarer."""
    per_label = {"precision": 0.5, "recall": None, "f1": 0.4, "hamming_loss": 0.2}
    unknown = dict.fromkeys(["rho_pos", "rho_neg", "rho_pos_interval", "rho_neg_interval"])
    shares = {"share": 0.04, "recent_share": 0.05, "missing": 0.1, "spurious": 0.01}
    summary = _other_summary(
        {"average_precision": 0.8, "ranking_loss": 0.1, "micro_f1": 0.6, "coverage": 2.5},
        {"average_precision": 0.5, "beaten": True},
        task="multilabel",
        learner="nmld",
        noise={"source": "estimated", **unknown, "identified": None, "audits": 0, **shares},
        suspects=[event_row(id=None, label=names[0], correction=False, seen=1, noise=2)],
        labels={
            name: {
                "positives": 9 + len(names) - rank,
                "noise": 0.1 / (1 + rank),
                "missing": 0.25 * rank / len(names),
                "spurious": 0.0,
                "observed": per_label,
                "true": None,
            }
            for rank, name in enumerate(names)
        },
    )
    return summary | changes


def classes_summary(names=("cat", "dog", "owl"), labellers=("ann", "bob"), **changes):
    """The later a class is, the rarer, and the later a labeller is, the worse."""

    def labeller(accuracy):
        return {
            "votes": 400,
            "agreement": accuracy - 0.1,
            "recent_agreement": accuracy - 0.1,
            "accuracy": accuracy,
            "interval": [accuracy - 0.05, accuracy + 0.05],
            "recent_accuracy": accuracy,
            "confusion": {"true": names[0], "seen": names[1], "share": 0.2},
            "flag": None,
            "worse": False,
        }

    quality = {"observed": {"precision": 0.7, "recall": 0.6}, "estimated": None, "true": None}
    sure = {"confidence": 0.9, "decided": 0.42, "observed": 0.8, "true": None}
    sure |= {"estimated": 0.96, "interval": [0.93, 0.98]}
    matrix = {true: {true: 0.8, names[rank - 1]: 0.2} for rank, true in enumerate(names)}
    summary = _other_summary(
        {"accuracy": 0.7, "balanced_accuracy": 0.68, "macro_f1": 0.66},
        {"accuracy": 0.4, "chance": 0.35, "beaten": True},
        task="multiclass",
        noise={"source": "estimated", "rate": 0.2, "matrix": matrix},
        regret=dict.fromkeys(["bound", "certificate", "window", "exact"]),
        suspects=[event_row(label=names[0], correction=names[1], doubt=0.9)],
        by_class={name: {"labels": 5000 - rank, **quality} for rank, name in enumerate(names)},
        by_confidence={"stream": [sure], "window": [sure | {"decided": 0.5}]},
        labellers={
            name: labeller(0.9 - 0.4 * rank / len(labellers)) for rank, name in enumerate(labellers)
        },
        labeller_table={"tracked": len(labellers), "capacity": 4096, "evicted": 0},
    )
    return summary | changes


def with_segments(summary):
    """With a segment, a weak one, a field that went missing, and an alarm that this caused."""
    figures = {key: summary[key] for key in ("basis", "metrics", "intervals")}
    figures |= {"events": 900, "labelled": 880, "audits": 90, "label_errors": 0.41}
    compared = {"share": 0.4, "elsewhere": 0.1}
    weak = {"field": "card", "value": SECRET, "events": 990, "share": 0.1, "at_fault": "labels"}
    weak |= {"disagreement": compared, "model_errors": None, "label_errors": compared}
    cause = {"kind": "missing", "field": "size", "value": None}
    alarm = {"learned": 9000, "signal": "quality", "before": 0.9, "after": 0.7, "cause": cause}
    return summary | {
        "segments": {"language": {MARKUP: figures | {"label_errors_interval": [0.3, 0.52]}}},
        "weak_segments": [weak],
        "shifts": [shift("missing")],
        "drift": {"alarms": [alarm], "counts": {"quality": 1}, "active": {"quality": True}},
    }


def shift(kind):
    levels = {"before": 1.0, "after": 0.01}
    return {"kind": kind, "field": "size", "event": 8000, "learned": 7900, **levels, "active": True}


def with_window(summary, **changes):
    return summary | {"window": summary["window"] | changes}


def snapshot_of(summary, points=5, activity=(), **health):
    """A snapshot taken now, whose history climbs to the summary's counts a second at a time."""
    now = time.time()
    busy = replace(Activity(now - points, now, now), **dict(activity))
    usual = {"source": "kafka://broker:9092/events", "events_per_second": 500.0, "activity": busy}
    health, history = Health(**usual | health), History()
    for step in range(1, points + 1):
        counts = {key: summary[key] * step // points for key in ("events", "learned", "rejected")}
        history.add(summary | counts, health, now - points + step)
    return Snapshot(summary, health, history.points, now)
