"""The monitors of each kind of label, as the one evaluator's sums and a task's own state."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unflip.state import State

Array = NDArray[Any]
Tables = dict[str, Array]

_BINS, _BRIEF_BINS = 4805, 303
_SIGNALS = {
    "binary": ("rho_pos", "rho_neg", "quality"),
    "multiclass": ("quality", "labeller"),
    "multilabel": ("missing_tags", "spurious_tags"),
}


def upgrade(saved: State) -> None:
    job = saved["job"]
    monitors, task = job.pop("monitors"), job["settings"].get("task") or "binary"
    convert = {"binary": _binary, "multiclass": _classes, "multilabel": _label_sets}[task]
    job["task"], job["evaluation"] = convert(monitors, job)
    job["task"]["leaks"] = {"sums": _stored(_leaks(monitors.get("leaks")))}
    if "periods" in monitors:
        labels = len(job["evaluation"]["names"])
        job["evaluation"]["scopes"]["periods"] = _periods(monitors["periods"], task, labels)
    if "model" in monitors:
        job["importance"] = monitors["model"]


def _stored(tables: Tables) -> State:
    """Only the cells that are not 0, in units of 2⁻²⁰."""
    stored = {}
    for name, table in sorted(tables.items()):
        values = np.rint(np.ravel(table) * 2.0**20) / 2.0**20
        if len(cells := np.flatnonzero(values)):
            stored[name] = {"shape": list(table.shape), "cells": cells, "values": values[cells]}
    return stored


def _evaluation(
    names: list[str], stream: Tables, grades: Tables, audits: Tables, **more: Tables
) -> State:
    """The names are in the order of the tables. The evaluator sorts them as it restores them."""
    added, unlabelled = len(grades["event"]), more.get("unlabelled", {})
    window = {"added": added, "grades": grades if added else {}, "audits": audits}
    has_labels = "seen" in stream and stream["seen"].any()
    return {
        "names": names,
        "memory": _stored(more.get("memory", {})),
        "unfinished": _stored(more.get("unfinished", {})),
        "scopes": {"stream": _stored(stream), "window": window},
        "unlabelled": None if has_labels else _stored(unlabelled),
    }


def _alarm_log(task: str, labels: int, alarms: list[State], counts: dict[str, int]) -> State:
    return {
        "labels": labels,
        "alarms": alarms,
        "counts": {signal: counts.get(signal, 0) for signal in _SIGNALS[task]},
        "latest": {alarm["signal"]: alarm["learned"] for alarm in alarms},
    }


def _weights(chance: Array) -> tuple[Array, Array]:
    """Each audit's design, and its weight to the powers 0, 1 and 2."""
    is_chosen = ~np.isnan(chance)
    weights = np.round(16 / np.where(is_chosen, chance, 1.0)) / 16
    return is_chosen.astype(np.int64), weights ** np.arange(3)[:, None]


def _by_cell(stored: State, cells: int) -> Array:
    """Audits by power, design, cell and outcome."""
    table, outcomes = np.zeros((3, 2, cells, 2)), stored["audits"].shape[2]
    table[:, :, stored["cells"], :outcomes] = [
        stored[it] for it in ("audits", "weights", "squares")
    ]
    return table


def _moments(stored: State, columns: int, width: int) -> Tables:
    """The first `columns` differences, in the first stratum, as their strata were not kept."""
    kept = min(columns + 1, stored["weighted"].shape[1])
    weighted, products = np.zeros((2, 4, width + 1)), np.zeros((2, 4, width + 1, width + 1))
    weighted[:, 0, :kept] = stored["weighted"][:, :kept]
    products[:, 0, :kept, :kept] = stored["squared"][:, :kept, :kept]
    return {"audit_differences": weighted, "audit_products": products}


def _binary(monitors: State, job: State) -> tuple[State, State]:
    quality, drift = monitors["quality"], monitors["drift"]
    signals, runs = drift["signals"], monitors.get("runs") or {"counts": {}, "last": 0}
    counts = {name: signal["count"] for name, signal in signals.items()}
    task = {
        "drift": {
            "alarms": _alarm_log("binary", drift["counts"]["events"], drift["alarms"], counts),
            "counts": {name: np.full(1, float(it)) for name, it in drift["counts"].items()},
            **{name: {"readings": signal["readings"]} for name, signal in signals.items()},
            "swings_until": signals["quality"]["swings_until"],
        },
        "order": {
            "counts": [[name, it] for name, it in runs["counts"].items() if name != "changes"],
            "changes": runs["counts"].get("changes", 0),
            "last": {0: -1, -1: 0, 1: 1}[runs["last"]],
        },
        "regret": monitors.get("regret"),
        "threshold": None,
    }
    stream = {**_histogram(quality["by_seen"], "seen"), **_histogram(quality["by_true"], "true")}
    skill, audits = quality["skill"], _by_cell(quality["audits"], 6 * _BINS).reshape(3, 2, 6, -1, 2)
    stream |= {"strata": stream["seen"].sum(axis=2).ravel(), **_binary_audits(audits[:, :, :4])}
    stream["skill"] = np.array([skill.get("excess", 0.0), skill.get("variance", 0.0)])
    period = [skill.get(name, 0.0) for name in ("events", "flagged", "positives", "hits")]

    # Where no event had a label, each prediction now stands in for one.
    unlabelled, alone = _histogram(quality["unlabelled"], "seen"), np.zeros_like(audits[:, :, :4])
    unlabelled["seen"][1, 1], unlabelled["seen"][0, 1] = unlabelled["seen"][0, 1], 0.0
    alone[:, :, [0, 3]] = audits[:, :, 4:]
    unlabelled |= {"strata": unlabelled["seen"].sum(axis=2).ravel(), **_binary_audits(alone)}

    grades = dict(quality["recent"])
    grades |= {"event": grades.pop("events"), **_skill(grades["predicted"], grades["seen"])}
    recent, unfinished = (
        _recent_binary_audits(quality["recent_audits"]),
        {"skill": np.array(period)},
    )
    return task, _evaluation(
        [], stream, grades, recent, unfinished=unfinished, unlabelled=unlabelled
    )


def _histogram(tally: State, name: str) -> Tables:
    counts = np.zeros((2, 2, _BINS))
    counts[:, :, tally["bins"]] = tally["histogram"]
    losses = [tally[it] for it in ("loss_if_negative", "log_odds", "squared_log_odds")]
    return {name: counts, f"{name}_losses": np.column_stack(losses)}


def _binary_audits(by_score: Array) -> Tables:
    """From audits by power, design, quarter, bin and true label."""
    by_quarter, labels = by_score.sum(axis=3), np.zeros((3, 2, 2, 4, 2, 2, 2))
    for quarter, true in np.ndindex(4, 2):
        (seen, predicted), own = divmod(quarter, 2), by_quarter[:, :, quarter, true]
        labels[:, 1, :, quarter, predicted, seen, true] = own
        labels[:, 0, :, quarter, 1 - predicted, 1 - seen, 1 - true] = own
    outcomes = by_quarter.copy()
    outcomes[:, :, ::2] = by_quarter[:, :, ::2, ::-1]
    wrong = by_quarter[1][:, np.arange(4), [1, 1, 0, 0]]
    return {
        "audit_scores": by_score,
        "audits": by_quarter[0].sum(axis=(1, 2)),
        "audit_outcomes": outcomes,
        "audit_labels": labels,
        "audit_errors": np.array([wrong, *by_quarter[1:].sum(axis=3), wrong]),
    }


def _skill(predicted: Array, seen: Array) -> Tables:
    """Each hundred labels' hits beyond chance, and their variance, on its last event."""
    excess, variance = np.zeros((2, len(seen)))
    rows = np.flatnonzero(seen)
    for own in rows[: len(rows) // 100 * 100].reshape(-1, 100):
        flagged, positives = predicted[own].sum(), (seen[own] > 0).sum()
        expected = flagged * positives / 100
        excess[own[-1]] = (predicted[own] & (seen[own] > 0)).sum() - expected
        variance[own[-1]] = expected * (100 - flagged) * (100 - positives) / 9900
    return {"excess": excess, "variance": variance}


def _recent_binary_audits(window: State) -> Tables:
    if not (columns := window["columns"]):
        return {}
    quarter, bins = np.divmod(columns["cells"], _BINS)
    roots, is_true, is_seen = (bins + 0.5 - _BINS // 2) / 400, columns["outcomes"] > 0, quarter > 1
    audits = {
        "predicted": quarter % 2 > 0,
        "probability": 1 / (1 + np.exp(-roots * np.abs(roots))),
        "seen": np.where(is_seen, 1, -1).astype(np.int8),
        "true": np.where(is_true, 1, -1).astype(np.int8),
        "event": window["events"],
        "chance": columns["chance"],
        "stratum": quarter,
        "is_right": (quarter % 2 > 0) == is_true,
        "errors": np.c_[is_seen != is_true, np.ones(len(bins))],
        "differences": np.empty((len(bins), 0)),
    }
    return {name: column[quarter < 4] for name, column in audits.items()}


def _classes(monitors: State, job: State) -> tuple[State, State]:
    counts, audits = monitors["quality"]["counts"], monitors["quality"]["audits"]
    drift, names = monitors["drift"], list(counts["classes"]["names"])
    raised = {"quality": drift["quality"]["count"], "labeller": drift["labeller_alarms"]}
    task = {
        "inferred": monitors["inferred"],
        "drift": {
            "alarms": _alarm_log("multiclass", drift["events"], drift["alarms"], raised),
            "unread": drift["unread"],
            "quality": {"readings": drift["quality"]["readings"]},
        },
        "order": {"counts": [], "changes": 0, "last": -1},
    }
    fields, classes = ("predicted", "actual", "hits", "loss", "scored"), len(names)
    stream = {
        kind: np.column_stack([tally[it] for it in fields])
        for kind, tally in counts["tallies"].items()
    }
    outcomes = _by_cell(audits["cells"], 4)
    stream |= {
        "strata": counts["cells"],
        "audit_outcomes": outcomes,
        **_moments(audits["sums"], 1, 2),
    }
    stream["audits"] = outcomes[0].sum(axis=(1, 2))
    if classes <= 64:
        stream["confusion"] = counts["confusion"][1 : classes + 1, :classes]
    recent, memory = _recent_class_audits(audits["window"]["columns"]), Tables()
    if recent:  # only the newest audits were kept by class, and none by vote
        recent["errors"] *= not (job["settings"]["votes"] or job["settings"]["labeller"])
        tables, memory = _by_class(recent, classes)
        stream |= tables
    grades = dict(counts["recent"])
    for columns in filter(None, (grades, recent)):  # the model's confidence was not kept
        columns["level"] = np.full(len(columns["event"]), -1, np.int8)
    return task, _evaluation(names, stream, grades, recent, memory=memory)


def _recent_class_audits(columns: Tables) -> Tables:
    if not len(columns.get("event", ())):
        return {}
    audits = {name: it for name, it in columns.items() if not name.startswith("drawn")}
    predicted, seen, true = (columns[it] for it in ("predicted", "seen", "true"))
    loss = np.nan_to_num(columns["true_loss"] - columns["seen_loss"])
    return audits | {
        "stratum": 2 * (predicted == seen) + columns["is_sure"],
        "is_right": predicted == true,
        "errors": np.c_[seen != true, np.ones(len(seen))],
        "differences": np.c_[loss, np.zeros(len(seen))],
    }


def _by_class(audits: Tables, classes: int) -> tuple[Tables, Tables]:
    (design, weights), stratum = _weights(audits["chance"]), audits["stratum"]
    labels, errors = np.zeros((3, classes, 2, 4, 2, 2, 2)), np.zeros((4, 2, 4))
    every = np.arange(classes)[:, None]
    flags = (1 * (audits[it] == every) for it in ("predicted", "seen", "true"))
    places, (wrong, counted) = (every, design, stratum, *flags), audits["errors"].T * weights[1]
    for power, amounts in enumerate([wrong, counted, counted**2]):
        np.add.at(labels[power], places, np.tile(weights[power], (classes, 1)))
        np.add.at(errors[power], (design, stratum), amounts)
    errors[3] = errors[0]
    memory: Tables = {"audited_classes": np.bincount(audits["true"], counted > 0, classes)}
    if classes <= 128:
        memory["audited_votes"] = np.zeros((2, classes, classes))
        np.add.at(memory["audited_votes"], (design, audits["true"], audits["seen"]), counted)
    return {"audit_labels": labels, "audit_errors": errors}, memory


def _label_sets(monitors: State, job: State) -> tuple[State, State]:
    quality, tags = monitors["quality"], job["target"]["tags"]["names"]
    noise = monitors.get("noise") or {
        "events": 0,
        **dict.fromkeys(("fresh", "recent"), np.zeros((0, 96, 2))),
    }
    drift = noise.get("drift") or {"counts": np.zeros((0, 3, 4)), "events": np.zeros(3)}
    log = _alarm_log(
        "multilabel", noise["events"], drift.get("alarms", []), drift.get("raised", {})
    )
    task = {
        "noise": {
            **{name: noise[name] for name in ("events", "fresh", "recent")},
            "found": quality["noise"].astype(np.float64),
            "found_lately": quality["recent_noise"]["rows"],
        },
        "drift": {"alarms": log, "counts": drift["counts"], "events": drift["events"]},
        "pending": {"origins": quality["uncleaned"], "contexts": quality["contexts"]},
    }
    names, places = list(tags), {}
    for kind in "observed", "true":
        places[kind] = [_place(name, names) for name in quality[kind]["names"]]
    rows, stream, grades = len(quality["observed"]["recent"]["figures"]), {}, {}
    for kind, name in ("true", "true"), ("observed", "seen"):
        old, stream[name] = quality[kind], np.zeros((len(names), 3))
        np.add.at(stream[name], places[kind][: old["counts"].shape[1]], old["counts"][[1, 2, 0]].T)
        stream[f"{name}_scores"], recent = old["sums"], old["recent"]
        grades[f"{name}_scores"] = _last(recent["figures"], rows)
        for new, bits in (name, recent["present"]), ("predicted", recent["predicted"]):
            grades[new] = _moved(_last(bits, rows), places[kind], len(names))
    stream["unstratified"], memory = stream["seen_scores"][4:5], {}
    grades |= {"event": np.zeros(rows, np.int64), "baseline": np.zeros((rows, 6))}
    if trivial := monitors.get("trivial"):
        stream["baseline"], grades["baseline"] = (
            trivial["sums"],
            _last(trivial["recent"]["rows"], rows),
        )
        so_far = np.pad(trivial["positives"], (0, len(names) - len(trivial["positives"])))
        memory = {"so_far": so_far, "events_so_far": trivial["sums"][:1]}
    audits = {}
    if audited := monitors.get("audited"):
        grades["event"] = _last(audited["events"]["rows"], rows)[:, 0].astype(np.int64)
        stream |= _moments(audited["sums"], 7, 7)
        random = audited["sums"]["weighted"][0, 0]
        stream["audits"] = np.array([random, audited["sums"]["count"] - random])
        audits = _recent_tag_audits(audited["recent"], len(names))
    return task, _evaluation(names, stream, grades, audits, memory=memory)


def _place(name: str, names: list[str]) -> int:
    """The column of a tag, whatever its case. One that has none is given the next."""
    if name not in names:
        alike = [it for it in names if it.casefold() == name.casefold()]
        names += [name] * (not alike)
        name = alike[0] if alike else name
    return names.index(name)


def _last(table: Array, rows: int) -> Array:
    """The last `rows`, after rows of zeros if there are too few."""
    return np.pad(table, ((rows, 0), (0, 0)))[len(table) :]


def _moved(bits: Array, places: list[int], labels: int) -> Array:
    flags, old = np.zeros((len(bits), labels), np.bool_), np.unpackbits(bits, axis=1)
    width = min(len(places), old.shape[1])
    flags[:, places[:width]] = old[:, :width]
    return np.packbits(flags, axis=1)


def _recent_tag_audits(window: State, labels: int) -> Tables:
    """Only what each audit changed was kept, and not its tags."""
    if not (rows := len(window["events"])):
        return {}
    bits = np.zeros((rows, math.ceil(labels / 8)), np.uint8)
    return {
        **dict.fromkeys(("predicted", "seen", "true"), bits),
        **dict.fromkeys(("seen_scores", "true_scores"), np.zeros((rows, 6))),
        **window["columns"],
        "event": window["events"],
        "stratum": np.zeros(rows, np.int64),
        "is_right": np.zeros(rows, np.bool_),
        "errors": np.zeros((rows, 2)),
    }


def _leaks(old: State | None) -> Tables:
    if old is None:
        return {}
    events, features = np.zeros(18), np.zeros((3, 17, 4096))
    events[:2], events[16:] = old["events"], old["events"].sum()
    features[:, :2, : old["present"].shape[1]] = [old[it] for it in ("present", "total", "squares")]
    features[:, 16] = features[:, :2].sum(axis=1)
    return {"events": events, "features": features}


def _periods(old: State, task: str, labels: int) -> State:
    """Only counts of decisions were kept, so each period is marked as having `unscored` events."""
    sums = {}
    for index, (events, *counts) in enumerate(old["counts"].tolist()):
        tables = {"scored": np.array([events]), "unstratified": np.array(counts[:1])}
        tables["unscored"] = np.array([counts[0] + counts[5]])
        for name, own in ("seen", counts[:5]), ("true", counts[5:]):
            tables |= _decisions(name, task, labels, *own) if own[0] else {}
        sums[str(index)] = _stored(tables)
    return {"keys": old["first_days"].tolist(), "sums": sums, "days": old["days"]}


def _decisions(
    name: str, task: str, labels: int, events: int, right: int, hits: int, chosen: int, actual: int
) -> Tables:
    if task == "binary":
        table = np.zeros((2, 2, _BRIEF_BINS))
        table[:, :, _BRIEF_BINS // 2] = [[right - hits, chosen - hits], [actual - hits, hits]]
        return {name: table}
    table = np.zeros((labels, 5 if task == "multiclass" else 3))
    table[:1, :3] = chosen, actual, hits
    scores = {f"{name}_scores": np.array([0, 0, 0, 0, events, 0])} if task == "multilabel" else {}
    return {name: table, **scores}
