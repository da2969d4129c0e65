"""Verified labels that came after their events were learned, and when they are taught."""

import numpy as np

from unflip.batches import LabelledBatch
from unflip.review.memory import EventMemory, KeptEvents
from unflip.state import Declared, Kept, State, Summed
from unflip.store.packed import Packed
from unflip_records.arrays import Ints

_SHORTEST, _LONGEST = 8, 1024  # rows in a period
_SHARE = 64  # in between, a period is about one in this many of the rows so far


class TeachingSchedule(Declared):
    """Teaches waiting labels every 8 to 1,024 rows, and at the first answers of each such period.

    So block boundaries change nothing, a file of answers is taught at once, and a stream with
    answers all through it still moves in large batches.
    """

    rows: Summed[int] = 0  # that have reached the learner
    _answered_at: Kept[int] = -1
    _numbers: Kept[list[int]]  # of the records that made each waiting label teachable
    _chosen: Kept[int] = 0  # audits of a known chance so far
    _weights: Kept[float] = 0.0  # and the sum of 1 / that chance

    def __init__(self, memory: EventMemory) -> None:
        self._memory, self._numbers = memory, []
        self._waiting: list[bytes] = []

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def is_due(self) -> bool:
        return self.rows in (self._answered_at, self._period_start)

    def max_rows(self, answers: Ints) -> int:
        """Rows until labels may be due, if `answers` come after so many rows each."""
        rows = self._period_start + self._period - self.rows
        is_first = len(answers) and answers[0] and self._answered_at < self._period_start
        return min(rows, int(answers[0])) if is_first else rows

    def note_answers(self) -> None:
        """Answers have come, right after the rows so far."""
        if self._answered_at < self._period_start:
            self._answered_at = self.rows

    def add(self, events: KeptEvents, numbers: Ints) -> None:
        """Each event has its verified label as `audited`, and that label's chance."""
        self._waiting += self._memory.pack(events).tolist()
        self._numbers += numbers.tolist()

    def take(self) -> LabelledBatch:
        """All that wait, in the order in which they became teachable, with their weights."""
        packed = Packed.of(self._waiting).take(np.argsort(self._numbers, kind="stable"))
        self._waiting, self._numbers = [], []
        batch, _, chance = self._memory.unpack(packed)
        is_audit = batch.labels.audited.present & (chance != 0)
        weights, is_chosen = is_audit.astype(np.float64), is_audit & ~np.isnan(chance)
        sums = np.cumsum(np.append(self._weights, 1 / chance[is_chosen]))
        counts = self._chosen + np.arange(len(sums))
        weights[is_chosen] = counts[1:] / sums[1:] / chance[is_chosen]  # about 1 on average
        self._chosen, self._weights = int(counts[-1]), float(sums[-1])
        return batch._replace(audit_weight=weights)

    @property
    def _period(self) -> int:
        return min(1 << max(self.rows // _SHARE, _SHORTEST).bit_length() - 1, _LONGEST)

    @property
    def _period_start(self) -> int:
        return self.rows - self.rows % self._period

    def state(self) -> State:
        return {**super().state(), "waiting": Packed.of(self._waiting)._asdict()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._waiting = Packed(**state["waiting"]).tolist() if self._numbers else []
