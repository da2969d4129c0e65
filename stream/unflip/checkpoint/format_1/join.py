"""Events and labels that were waiting. Format 1 held each as a Python object."""

from typing import Any

import numpy as np

from unflip.batches import LabelledBatch, Labels, Predictions
from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.join.packing import Packer
from unflip.join.predictions import pack_predictions
from unflip.join.queues import DELAYED, EARLY, QUEUES, WAITING
from unflip.origins import Origins
from unflip.state import State
from unflip.store.ids import Ids
from unflip.store.journal import ENTRY_BYTES, Journal
from unflip.store.packed import Packed
from unflip.targets.signs import SignList
from unflip.targets.tags import TagLists
from unflip_records.arrays import Ints

_ENTRY = np.dtype([("slot", "<i4"), ("value", "<f8"), ("measured", "?")])
_VERDICT = np.dtype([("score", "<f8"), ("predicted", "?")])
_QUEUES = {"events": WAITING, "delayed": DELAYED, "labels": EARLY}


def upgrade(job: State) -> None:
    old, settings = job["join"], job["settings"]
    settings["delay"] = str(settings["delay"]) if settings["delay"] else None
    with_places = any(place for name in _QUEUES for *_, place in old[name]["stamp"])
    packer = Packer(settings.get("task") or "binary", Encoder(), with_places=with_places)
    journal, queues = Journal(), {name: np.zeros(QUEUES, np.int64) for name in ("count", "bytes")}
    for name, queue in _QUEUES.items():
        if old[name]["stamp"]:
            entries = _append(journal, packer, old[name], queue)
            if queue == WAITING:  # one that had no id, or that of another, was held by number
                entries["key"] *= np.array([isinstance(key, str) for key in old["event_keys"]])
            queues["count"][queue] = len(entries)
            queues["bytes"][queue] = entries["size"].sum() + ENTRY_BYTES * len(entries)
    kept = ("labels_taken", "arrivals", "clock", "expects_labels")
    job["join"] = {
        "tally": {**old["counts"], **{name: old[name] for name in kept}},
        "queues": queues,
        "journal": journal.state(),
        "finished": Ids.of(old["finished"]).keys if old["finished"] else np.empty(0, np.uint64),
        "packer": packer.state(),
        "clock": {},
    }


def _append(journal: Journal, packer: Packer, held: State, queue: int) -> Any:
    count, first = len(held["stamp"]), len(journal)
    is_event = np.full(count, queue != EARLY)
    step = _step(held, is_binary=packer.task == "binary", has_features=queue != EARLY)
    keys = Ids.of([id_ for _, id_, _ in held["stamp"]]).keys
    entries = journal.append(keys * (queue != DELAYED), packer.pack(step, is_event))
    entries["marks"] = sum(column.present << part for part, column in enumerate(step.labels))
    entries["queue"], entries["arrived"], entries["clock"] = queue, held["arrived"], held["clock"]
    if queue != EARLY:
        verdicts = Packed(held["verdict"]["bytes"], held["verdict"]["starts"])
        for rows in np.array_split(np.arange(count), count // 1024 + 1):
            journal.write_notes(first + rows, pack_predictions(_predictions(verdicts, rows)))
    return entries


def _step(held: State, *, is_binary: bool, has_features: bool) -> LabelledBatch:
    count, column = len(held["stamp"]), SignList.of if is_binary else TagLists.of
    labels = Labels._make(map(column, [*zip(*held["answer"], strict=True), [None] * count]))
    batch = Batch.from_dense(np.empty((count, 0)), np.empty(0, np.uint64))
    if has_features:
        dense = held["dense"]["bytes"].view(np.float64)
        entries = held["sparse"]["bytes"].view(_ENTRY)
        batch = batch._replace(
            dense=dense.reshape(count, len(dense) // count),
            starts=held["sparse"]["starts"] // _ENTRY.itemsize,
            slots=entries["slot"],
            values=entries["value"],
            measured=entries["measured"],
        )
    return LabelledBatch(batch, labels, Origins.of(held["stamp"]), np.ones(count))


def _predictions(verdicts: Packed, rows: Ints) -> Predictions:
    known = verdicts.lengths[rows] // _VERDICT.itemsize
    table = np.zeros((len(rows), known.max()), _VERDICT)
    spans = slice(verdicts.starts[rows[0]], verdicts.starts[rows[-1] + 1])
    table[np.arange(known.max()) < known[:, None]] = verdicts.data[spans].view(_VERDICT)
    return Predictions(table["score"], table["predicted"], known)
