"""Single events, packed small so that many can wait for their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unflip.features.batch import Batch
from unflip.origins import Origin
from unflip.state import State
from unflip.steps import Predictions, Step
from unflip_records.arrays import Hashes
from unflip_records.records import starts_of

Answer = list[Any]  # the seen, audited and true label, each None where there is none
_ENTRY = np.dtype([("slot", "<i4"), ("value", "<f8"), ("measured", "?")])
_VERDICT = np.dtype([("score", "<f8"), ("predicted", "?")])
_PACKED = ("dense", "sparse", "verdict")
_PLAIN = ("answer", "stamp", "arrived", "clock")


@dataclass(slots=True)
class Held:
    dense: bytes
    sparse: bytes
    verdict: bytes  # the prediction made when it came
    answer: Answer
    stamp: Origin
    arrived: int = 0  # the join's count of events, and its clock, when it came
    clock: float = 0.0


def pack(step: Step, *, with_places: bool) -> Iterator[Held]:
    batch = step.batch
    entries = np.empty(len(batch.slots), _ENTRY)
    entries["slot"], entries["value"], entries["measured"] = (
        batch.slots,
        batch.values,
        batch.measured,
    )
    dense = _cut(batch.dense.tobytes(), np.arange(batch.rows + 1) * batch.dense.shape[1] * 8)
    sparse = _cut(entries.tobytes(), batch.starts * _ENTRY.itemsize)
    answers = map(list, zip(*(column.tolist() for column in step.labels[:3]), strict=True))
    origins = step.origins.tolist(with_places=with_places)
    return map(Held, dense, sparse, [b""] * batch.rows, answers, origins)


def unpack(events: Sequence[Held], keys: Hashes) -> Batch:
    dense = np.frombuffer(bytearray().join(event.dense for event in events))
    entries = np.frombuffer(b"".join(event.sparse for event in events), _ENTRY)
    starts = starts_of([len(event.sparse) // _ENTRY.itemsize for event in events])
    sparse = (entries[name].copy() for name in ("slot", "value", "measured"))
    return Batch(dense.reshape(len(events), len(events[0].dense) // 8), starts, *sparse, keys)  # type: ignore[call-arg]


def contradicts(record: Held, event: Held) -> bool:
    """Whether the record differs in most of the event's dense values, and so is another event."""
    ours, theirs = np.frombuffer(event.dense), np.frombuffer(record.dense)
    differing = np.count_nonzero((ours < theirs) | (ours > theirs))
    return bool(2 * differing > np.count_nonzero(ours == ours))


def settle(events: Sequence[Held], is_first: Sequence[bool], verdicts: Predictions) -> Predictions:
    """Note each event's first prediction, and return that in place of any later one."""
    table = np.empty(verdicts.scores.shape, _VERDICT)
    table["score"], table["predicted"] = verdicts.scores, verdicts.predicted
    rows, size = bytearray(table.tobytes()), _VERDICT.itemsize
    width = verdicts.scores.shape[1] * size
    unknown = (
        np.array([(0.0, False)], _VERDICT).tobytes() * verdicts.scores.shape[1]
    )  # labels met since
    for row, (event, first, known) in enumerate(
        zip(events, is_first, verdicts.known.tolist(), strict=True)
    ):
        if first:
            event.verdict = bytes(rows[row * width : row * width + known * size])
        else:
            rows[row * width : (row + 1) * width] = event.verdict + unknown[len(event.verdict) :]
    table = np.frombuffer(rows, _VERDICT).reshape(table.shape)
    return Predictions(table["score"].copy(), table["predicted"].copy(), verdicts.known)


def held_state(events: Sequence[Held]) -> State:
    state: State = {name: [getattr(event, name) for event in events] for name in _PLAIN}
    for name in _PACKED:
        parts = [getattr(event, name) for event in events]
        data = np.frombuffer(b"".join(parts), np.uint8)
        state[name] = {"bytes": data, "starts": starts_of(list(map(len, parts)))}
    return state


def restore_held(state: State) -> list[Held]:
    packed = (_cut(state[name]["bytes"].tobytes(), state[name]["starts"]) for name in _PACKED)
    return list(map(Held, *packed, *(state[name] for name in _PLAIN)))


def _cut(data: bytes, starts: Any) -> list[bytes]:
    return list(map(data.__getitem__, map(slice, starts[:-1].tolist(), starts[1:].tolist())))
