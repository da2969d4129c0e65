"""The account of every record read."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from unflip.batches import Outputs
from unflip.columns import Values
from unflip.options.declaring import mention
from unflip.origins import Origins
from unflip.schema import Roles
from unflip.state import DeclaredState, Kept
from unflip.summary import Account, Change, Notice, Reject, Silence
from unflip_records.arrays import Flags
from unflip_records.blocks import Block
from unflip_records.records import REASONS, TOMBSTONE

log = logging.getLogger("unflip")

OUTCOMES = ("learned", "unlabelled", "rejected", "tombstone", "label_only")
_LISTED = 20
_SHOWN_CHARACTERS = 500
_CHANGES = 100
_LOGGED_REJECTS = 5
_ALARM_EVENTS, _ALARM_SHARE, _ALARM_SECONDS = 100, 0.9, 60


class Ledger(DeclaredState):
    """Counts each record under one outcome, lists the latest rejects, and logs the first."""

    events: Kept[int] = 0
    outcomes: Kept[dict[str, int]]
    reasons: Kept[dict[str, int]]
    rejects: Kept[list[Reject]]
    changes: Kept[list[Change]]
    undecodable: Kept[int] = 0
    first_undecodable: Kept[str] = ""
    is_rejecting: Kept[bool] = False  # nearly every recent record
    _untaught: Kept[int] = 0  # events that were scored before any was learned
    _silence: Kept[int] = 0  # events scored since the last label
    _longest_silence: Kept[int] = 0  # that a label has ended

    def __init__(self) -> None:
        self.outcomes, self.reasons = dict.fromkeys(OUTCOMES, 0), dict.fromkeys(REASONS, 0)
        self.rejects, self.changes, self.passes, self._next_alarm = [], [], 1, 0.0
        self.gaps = 0  # places where the sources may have lost records; they keep the count
        self.advice = f"name a file for them with {mention('rejects')}"
        self._logged = self._lately_read = self._lately_rejected = 0

    def count(self, block: Block, roles: Roles, outputs: Outputs) -> None:
        """Count a block's records, and report those that are rejected."""
        problems = block.records.problems
        rejected = sorted(row for row, problem in problems.items() if problem != TOMBSTONE)
        self.events += len(block.records)
        self.outcomes["tombstone"] += len(problems) - len(rejected)
        self.outcomes["rejected"] += len(rejected)
        for row in rejected:
            self.reasons[problems[row].reason] += 1
        if block.undecodable:
            self._note_undecodable(len(block.undecodable), block.where(block.undecodable[0]))
        if rejected:
            self._report(block, rejected, roles, outputs)
        self._watch(len(block.records), len(rejected))

    def _report(self, block: Block, rows: list[int], roles: Roles, outputs: Outputs) -> None:
        problems, shown = (
            block.records.problems,
            sorted({*rows[:_LOGGED_REJECTS], *rows[-_LISTED:]}),
        )
        origins = Origins.of_block(block, 1, roles.fields_of(block.records.fields)["id"])
        ids = [id_ for _, id_, _ in origins.take(np.array(shown)).tolist(with_places=False)]
        self._note_rejects(
            [
                Reject(
                    where=block.where(row),
                    reason=problems[row].reason,
                    detail=problems[row].detail,
                    id=id_,
                    record=block.raw(row)[:_SHOWN_CHARACTERS],
                )
                for row, id_ in zip(shown, ids, strict=True)
            ]
        )
        if outputs.wants("rejects"):
            columns = {
                "reason": Values([problems[row].reason for row in rows]),
                "detail": Values([problems[row].detail for row in rows]),
                "record": Values([block.raw(row) for row in rows]),
            }
            outputs.write("rejects", origins.take(np.array(rows)), columns)

    def _note_undecodable(self, count: int, where: str) -> None:
        self.undecodable += count
        self.first_undecodable = self.first_undecodable or where

    def note_change(self, kind: str, detail: str) -> None:
        change = Change(events=self.events, time=time.time(), kind=kind, detail=detail)
        self.changes = [*self.changes, change][-_CHANGES:]

    def count_rows(self, labelled: Flags, is_first: Flags) -> None:
        """Count rows that reached the learner. A late label's event was counted as unlabelled."""
        if not self.outcomes["learned"]:
            self._untaught += int(is_first[: labelled.argmax() if labelled.any() else None].sum())
        learned = int(np.count_nonzero(labelled))
        self.outcomes["learned"] += learned
        self.outcomes["unlabelled"] += int(np.count_nonzero(is_first)) - learned
        if learned == len(labelled):  # as in most logs, or there are no rows
            if not learned:
                return
            self._longest_silence, self._silence = max(self._longest_silence, self._silence), 0
            return
        scored = self._silence + np.cumsum(is_first & ~labelled)
        ends = np.append(0, scored[labelled])
        self._longest_silence = max(self._longest_silence, int(np.diff(ends).max(initial=0)))
        self._silence = int(scored[-1] - ends[-1])

    def notices(self) -> Iterator[Notice]:
        learned = self.outcomes["learned"]
        if learned and self._untaught > max(
            _ALARM_EVENTS, (learned + self.outcomes["unlabelled"]) / 2
        ):
            yield Notice(
                "scored_before_labels",
                f"{self._untaught:,} events were scored before the first label was learned, so the "
                f"figures are mostly those of an empty model. {mention('test')} measures the "
                "final one.",
            )
        if self.gaps:
            yield Notice(
                "gaps",
                f"In {self.gaps:,} places a followed file was gone before it was read to its end, "
                "so events may be missing. Keep rotated files beside it for longer.",
            )
        if self.undecodable:
            yield Notice(
                "undecodable",
                f"Bytes that are not valid text were replaced, first in {self.first_undecodable} "
                f"({self.undecodable:,} in all). If the file has another encoding, name it with "
                f"{mention('encoding')}.",
            )

    def _note_rejects(self, rejects: list[Reject]) -> None:
        self.rejects = (self.rejects + rejects)[-_LISTED:]
        for reject in rejects[: _LOGGED_REJECTS - self._logged]:
            self._logged += 1
            more = " Further rejections are only counted." * (self._logged == _LOGGED_REJECTS)
            cause = "{where}: {detail}".format_map(reject)
            log.warning("%s. Event rejected; %s.%s", cause, self.advice, more)

    def _watch(self, read: int, rejected: int) -> None:
        self._lately_read += read
        self._lately_rejected += rejected
        if self._lately_read < _ALARM_EVENTS:
            return
        was_rejecting, share = self.is_rejecting, self._lately_rejected / self._lately_read
        self.is_rejecting = share >= _ALARM_SHARE
        if self.is_rejecting and not was_rejecting and time.monotonic() > self._next_alarm:
            self._next_alarm = time.monotonic() + _ALARM_SECONDS
            counts = f"{self._lately_rejected} of the last {self._lately_read}"
            latest = "{where}: {detail}".format_map(self.rejects[-1])
            log.error("Nearly every event is being rejected (%s). The latest: %s.", counts, latest)
        self._lately_read = self._lately_rejected = 0

    def report(self) -> Account:
        return Account(
            events=self.events,
            learned=self.outcomes["learned"],
            unlabelled=self.outcomes["unlabelled"],
            rejected=self.outcomes["rejected"],
            outcomes=dict(self.outcomes),
            rejected_by_reason=dict(self.reasons),
            recent_rejects=self.rejects,
            undecodable=self.undecodable,
            gaps=self.gaps,
            passes=self.passes,
            since_last_label=Silence(events=self._silence, longest_before=self._longest_silence),
            changes=self.changes,
        )

    def merge(self, parts: Sequence[Self]) -> None:
        """Take in ledgers that each began empty."""
        for part in parts:
            self.events += part.events
            self.outcomes = {name: n + part.outcomes[name] for name, n in self.outcomes.items()}
            self.reasons = {name: n + part.reasons[name] for name, n in self.reasons.items()}
            self._note_rejects(part.rejects)
            self._note_undecodable(part.undecodable, part.first_undecodable)
            self._watch(part.events, part.outcomes["rejected"])
        if learning := [part for part in parts if part.outcomes["learned"]]:
            ended = [self._silence, *(part._longest_silence for part in learning)]
            self._longest_silence = max(self._longest_silence, *ended)
            self._silence = min(part._silence for part in learning)
        else:
            self._silence += sum(part._silence for part in parts)
