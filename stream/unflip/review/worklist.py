"""What each person on the review page is shown next, and the answers that they give."""

import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from itertools import islice
from typing import Literal, NamedTuple

from unflip.review.listing import Listing
from unflip.review.log import AnswerLog
from unflip.review.reviewer import Reviewer
from unflip.store.ids import Ids
from unflip.summary import Row
from unflip.summary.review import Word
from unflip.targets.class_names import class_key

ListName = Literal["audits", "suspects", "disagreements"]

_LEASE_SECONDS = 600.0  # for which an event on one person's screen is shown to no other
_OVERLAP = 10  # one event in so many is shown to two reviewers
_LONGEST_LABEL = 200


class Case(NamedTuple):
    """An event as one of the two questions that can be asked of it."""

    key: int
    is_audit: bool


class Reply(NamedTuple):
    """What a reviewer sends for a case."""

    case: Case
    reviewer: str
    labels: list[str] | None  # one class, or any number of tags. None takes an answer back
    cannot_tell: bool = False
    is_new: bool = False  # a label that the job does not know is meant
    settles: bool = False


class UnknownEvent(LookupError):
    """An answer names an event that the job no longer keeps."""


class Worklist:
    """Shares the waiting events among reviewers, and logs their answers for the job to take in.

    Any thread may call it. It changes nothing of the job's.
    """

    def __init__(self, current: Callable[[], Reviewer], log: AnswerLog) -> None:
        """A job on a topic gets another reviewer once its first labels have shown their kind."""
        self._current, self._log, self._lock = current, log, threading.Lock()
        self.has_news = threading.Event()
        self._leases: dict[Case, tuple[str, float]] = {}
        self._latest: dict[Case, dict[str, Row]] = {}  # each reviewer's last line
        self._rulings: dict[Case, Row] = {}
        self._added: dict[str, None] = {}
        keys = Ids.of([line["id"] for line in log.lines]).keys.tolist()
        for key, line in zip(keys, log.lines, strict=True):
            self._note(Case(key, "correction_label" not in line), line)

    @property
    def kind(self) -> str:
        return self._current().kind

    @property
    def _listing(self) -> Listing:
        return self._current().listing

    def _note(self, case: Case, line: Row) -> None:
        is_gone = line.get("withdrawn") and not line.get("cannot_tell")
        if line.get("settles"):
            self._rulings[case] = line
        elif is_gone:
            self._latest.get(case, {}).pop(line["reviewer"], None)
        else:
            self._latest.setdefault(case, {})[line["reviewer"]] = line
        if line.get("new_label"):
            word = _word(line)
            self._added |= dict.fromkeys(map(str, word if isinstance(word, list) else [word]))

    def choices(self) -> list[str]:
        """The labels that an answer may name."""
        words = (*self._current().words.choices(), *self._current().new_labels, *self._added)
        return list({class_key(word): word for word in words}.values())

    def progress(self, reviewer: str) -> Row:
        """How many cases each list holds for this reviewer, and how many they have answered."""
        with self._lock:
            names: tuple[ListName, ...] = "audits", "suspects", "disagreements"
            left = {name: sum(1 for _ in self._open(name, reviewer)) for name in names}
            answered = sum(_stands(it.get(reviewer)) for it in self._latest.values())
        return {"left": left, "answered": answered}

    def deal(self, name: ListName, reviewer: str, count: int) -> list[tuple[Case, Row]]:
        """The next cases for a reviewer, with their events. Nobody else gets them for a while."""
        with self._lock:
            now = time.monotonic()
            self._leases = {case: it for case, it in self._leases.items() if it[1] > now}
            cases = list(self._open(name, reviewer))
            cases.sort(key=lambda case: case not in self._leases)  # those on screen stay there
            rows = ((case, self._listing.event(case.key)) for case in cases)
            dealt = list(islice(((case, row) for case, row in rows if row), count))
            if name != "disagreements":
                self._leases |= {case: (reviewer, now + _LEASE_SECONDS) for case, _ in dealt}
        return dealt

    def similar(self, case: Case, row: Row) -> list[Row]:
        """A suspect's neighbours. An audit has none, since their labels would sway the estimate."""
        return [] if case.is_audit else self._listing.similar(row["event"])

    def disputes(self) -> dict[Case, dict[str, Word]]:
        """Each reviewer's answer, for the cases that are to be settled."""
        with self._listing.lock:
            rows = self._current().book.disagreements()
        keys = Ids.of([row["id"] for row in rows]).keys.tolist()
        return {
            Case(key, it["is_audit"]): it["answers"] for key, it in zip(keys, rows, strict=True)
        }

    def _open(self, name: ListName, reviewer: str) -> Iterator[Case]:
        if name == "disagreements":
            yield from (case for case in self.disputes() if not _stands(self._rulings.get(case)))
            return
        is_audit, now = name == "audits", time.monotonic()
        keys = self._listing.to_audit() if is_audit else self._listing.to_correct()
        again = [it for it in self._latest if it.is_audit == is_audit and it.key % _OVERLAP == 0]
        for case in dict.fromkeys([*again, *(Case(key, is_audit) for key in keys.tolist())]):
            lines, (holder, end) = self._latest.get(case, {}), self._leases.get(case, ("", 0.0))
            wanted = 2 if case.key % _OVERLAP == 0 else 1
            is_taken = reviewer in lines or sum(map(_stands, lines.values())) >= wanted
            if not is_taken and (end <= now or holder == reviewer):
                yield case

    def answer(self, reply: Reply) -> Row:
        """Put an answer on disk, and return its event. An unknown label is a ValueError."""
        case, word = reply.case, None if reply.labels is None else self._checked(reply)
        with self._lock:
            if (row := self._listing.event(case.key)) is None:
                raise UnknownEvent
            own = self._latest.get(case, {}).get(reply.reviewer)
            before = self._rulings.get(case) if reply.settles else own
            standing = _word(before) if before and _stands(before) else None
            if word is not None and word == standing:  # sent again, as after a lost connection
                return row
            flags = {
                "withdrawn": word is None and not (reply.cannot_tell and standing is None),
                "cannot_tell": reply.cannot_tell,
                "new_label": reply.is_new and word is not None,
                "settles": reply.settles,
            }
            chance = row["chance"] if row["chance"] == row["chance"] else None
            line = {
                "id": row["id"],
                # A line that takes an answer back names it, as a source passes over a blank one.
                "audit_label" if case.is_audit else "correction_label": (
                    standing if word is None else word
                ),
                "reviewer": reply.reviewer,
                "event": row["event"],
                "chance": self._chance(case, chance) if case.is_audit else 0,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                **{name: True for name, is_set in flags.items() if is_set},
            }
            self._log.append(line)
            self._note(case, line)
            self._leases.pop(case, None)
        self.has_news.set()
        return row

    def _chance(self, case: Case, kept: float | None) -> float | None:
        """A second answer has the chance of the first."""
        earlier = (line["chance"] for line in self._latest.get(case, {}).values())
        return next(earlier, kept)

    def _checked(self, reply: Reply) -> Word:
        known = {class_key(word): word for word in self.choices()}
        words = [word.strip() for word in reply.labels or ()]
        if self.kind != "multilabel" and len(words) != 1:
            raise ValueError("give one label.")
        for word in words:
            may_add = reply.is_new and self.kind != "binary" and 0 < len(word) <= _LONGEST_LABEL
            if class_key(word) not in known and not may_add:
                near = get_close_matches(word, list(known.values()), 1, 0.0)
                nearest = "".join(f" The nearest is {it!r}." for it in near)
                raise ValueError(f"{word[:60]!r} is no label of this job.{nearest}")
        answer = self._current().words.as_answer(
            [known.get(class_key(word), word) for word in words]
        )
        if not self._current().read_answers([answer]).present[0]:
            raise ValueError("that answer would be read as no label.")
        return answer


def _word(line: Row) -> Word:
    word: Word = line.get("audit_label", line.get("correction_label"))
    return word


def _stands(line: Row | None) -> bool:
    return line is not None and not line.get("withdrawn") and _word(line) is not None
