"""The fields that a model leans on, and the events that lack them."""

import logging
from collections import Counter
from collections.abc import Collection

import numpy as np

from unflip.engine.job import Job
from unflip.schema import folded, is_named
from unflip.wording import listing
from unflip_records.records import Records

log = logging.getLogger("unflip")

_USUAL = 0.9  # of the events that the model met had the field
_LEANED_ON = 0.05  # of all importance, in the fields that an event lacks
_MOST_NAMED = 20


def usual_fields(job: Job) -> list[str]:
    """The features that nearly all events had. An older model knows only its first numbers."""
    if job.settings.watched_option:  # nobody knows what that model reads
        return []
    presence, encoder = job.trainer.shifts.presence(), job.encoder
    usual = [name for name, share in presence.items() if share >= _USUAL]
    read = set(encoder.fields.feature_names())
    names = usual if any(presence.values()) else encoder.columns or []
    return [name for name in names if name in read and encoder.roles.of(name) != "ignore"]


def leaned_on(job: Job, absent: list[str]) -> list[str]:
    """These fields, the most important first, if together they matter. Otherwise none."""
    shares = job.trainer.importance and job.trainer.importance.by_field() if absent else None
    if not shares:  # the learner cannot say, so any may matter
        return absent[:_MOST_NAMED]
    if sum(shares.get(name, 0.0) for name in absent) < _LEANED_ON:
        return []
    return sorted(absent, key=lambda name: -shares.get(name, 0.0))[:_MOST_NAMED]


def missing_fields(job: Job, records: Records) -> list[list[str]]:
    """Per record: the fields that the model leans on, and that have no value there."""
    usual, cells = usual_fields(job), records.cells
    places = {folded(name): at for at, name in enumerate(usual)}
    column = np.array([places.get(folded(name), -1) for name in records.fields], np.int64)
    given = np.flatnonzero(~np.isnan(cells.number) | (cells.end > cells.begin))
    lacks = np.ones((len(records), len(usual) + 1), np.bool_)
    lacks[records.rows_of(given), column[cells.field[given]]] = False
    found: list[list[str]] = [[]] * len(records)
    known: dict[bytes, list[str]] = {}
    for row in np.flatnonzero(lacks[:, :-1].any(axis=1) & records.usable()).tolist():
        if (key := lacks[row, :-1].tobytes()) not in known:
            known[key] = leaned_on(job, [usual[at] for at in np.flatnonzero(lacks[row, :-1])])
        found[row] = known[key]
    return found


def warn_of_missing(job: Job, counts: Counter[str], events: int) -> None:
    """Name the fields that are missing clearly more often than any usual field was."""
    if often := [name for name, count in counts.most_common() if count > 2 * (1 - _USUAL) * events]:
        log.warning(
            "%s of %s events lack %s, which the model leans on. Their predictions are less sure "
            "to be right.",
            f"{counts[often[0]]:,}",
            f"{events:,}",
            listing(often),
        )


class MissingFieldWarning:
    """Logs, once for each field, that a loaded classifier is asked without one that it leans on."""

    def __init__(self, job: Job) -> None:
        self._job, self._expected = job, usual_fields(job)
        self._complete: Collection[object] = ()  # the last names that were checked

    def __call__(self, names: Collection[object]) -> None:
        if names == self._complete:
            return
        self._complete, given = names, set(map(str, names))
        others = (it for it in self._expected if it not in given)
        absent = [it for it in others if not any(is_named(it, name) for name in given)]
        if missed := leaned_on(self._job, absent):
            log.warning("An event lacks %s, which the model leans on.", listing(missed))
            self._expected = [it for it in self._expected if it not in absent]
