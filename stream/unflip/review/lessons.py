"""Verified labels that wait to be taught, and when they are due."""

import numpy as np

from unflip.batches import LabelledBatch
from unflip.review.memory import EventMemory, Kept
from unflip.state import State
from unflip.store.packed import Packed
from unflip_records.arrays import Ints

_SHORTEST, _LONGEST = 8, 1024  # rows in a period
_SHARE = 64  # in between, a period is about one in this many of the rows so far


class Schedule:
    """Lessons are due at the end of a period, and at the first answers that come in one.

    So block boundaries change nothing, a batch of answers is taught at once, and a stream with
    answers all through it still moves in large steps.
    """

    def __init__(self) -> None:
        self.rows = 0
        self._answered_at = -1

    @property
    def is_due(self) -> bool:
        return self.rows in (self._answered_at, self._period_start)

    def room(self, answers: Ints) -> int:
        """Rows until lessons may be due, if `answers` come after so many rows each."""
        room = self._period_start + self._period - self.rows
        is_first = len(answers) and answers[0] and self._answered_at < self._period_start
        return min(room, int(answers[0])) if is_first else room

    def note_answers(self) -> None:
        """Answers have come, right after the rows so far."""
        if self._answered_at < self._period_start:
            self._answered_at = self.rows

    @property
    def _period(self) -> int:
        return min(1 << max(self.rows // _SHARE, _SHORTEST).bit_length() - 1, _LONGEST)

    @property
    def _period_start(self) -> int:
        return self.rows - self.rows % self._period

    def state(self) -> State:
        return {"rows": self.rows, "answered_at": self._answered_at}

    def restore(self, state: State) -> None:
        self.rows, self._answered_at = state["rows"], state["answered_at"]


class LateLessons:
    def __init__(self, memory: EventMemory) -> None:
        self._memory = memory
        self._waiting: list[bytes] = []
        self._numbers: list[int] = []  # of the records that made each lesson possible
        self._chosen, self._weights = 0, 0.0  # audits so far, and the sum of 1 / their chance

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, events: Kept, numbers: Ints) -> None:
        self._waiting += self._memory.pack(events).tolist()
        self._numbers += numbers.tolist()

    def taken(self) -> LabelledBatch:
        packed = Packed.of(self._waiting).take(np.argsort(self._numbers, kind="stable"))
        self._waiting, self._numbers = [], []
        step, _, chance = self._memory.unpack(packed)
        is_audit = step.labels.audited.present
        weights, is_chosen = is_audit.astype(np.float64), is_audit & ~np.isnan(chance)
        sums = np.cumsum(np.append(self._weights, 1 / chance[is_chosen]))
        counts = self._chosen + np.arange(len(sums))
        weights[is_chosen] = counts[1:] / sums[1:] / chance[is_chosen]  # about 1 on average
        self._chosen, self._weights = int(counts[-1]), float(sums[-1])
        return step._replace(audit_weight=weights)

    def state(self) -> State:
        waiting = {**Packed.of(self._waiting)._asdict(), "numbers": list(self._numbers)}
        return {**waiting, "chosen": self._chosen, "weights": self._weights}

    def restore(self, state: State) -> None:
        self._waiting = Packed(state["data"], state["starts"]).tolist()
        self._numbers = list(state["numbers"])
        self._chosen, self._weights = state["chosen"], state["weights"]
