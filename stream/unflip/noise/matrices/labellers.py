"""What is known about each labeller, read from the model's matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unflip.noise.matrices.likelihood import RULE_SAMENESS
from unflip.noise.matrices.memory import FIRST_SLOT, TOTALS
from unflip.noise.matrices.model import MatrixModel
from unflip.summary.classes import Confusion, Labeller
from unflip.tables import Table
from unflip_records.arrays import Flags, Floats

_Z = 1.96
_LEAST_AUDITS = 10  # of one labeller's votes, from which the accuracy rests on them
_BLIND_WORTH = 2.0  # audits
_SHARED_ERRORS = 0.1  # agreement cannot show the mistakes that labellers make together
_GUESSING = 0.1, 0.3  # the most skill that a guesser seems to have, and may have
_LEAST_FALL = 0.05


class _Accuracy(NamedTuple):
    """Each labeller's accuracy, with its 95% interval."""

    point: Floats
    low: Floats
    high: Floats
    is_audited: Flags


def matrix_by_name(matrix: Floats, names: Sequence[Any], most: int) -> dict[Any, dict[Any, float]]:
    """The matrix as `{true: {seen: chance}}`, with the `most` largest entries of each row."""
    kept = np.sort(np.argsort(-matrix, axis=1, kind="stable")[:, :most], axis=1)
    rows = zip(names, kept.tolist(), np.take_along_axis(matrix, kept, 1).tolist(), strict=False)
    return {true: {names[at]: it for at, it in zip(*row, strict=True)} for true, *row in rows}


def labeller_metrics(
    noise: MatrixModel, classes: Sequence[str], most: int | None = None
) -> dict[str, Labeller]:
    """The record of the `most` busiest labellers, and of as many others flagged or worse."""
    table = noise.memory.labellers[FIRST_SLOT : len(noise.names)]
    accuracy, flags, worse = _accuracy(table), _flags(table), are_worse(table)
    order = np.argsort(-table["votes"], kind="stable")
    rest = order[len(order) if most is None else most :]
    listed = np.append(order[:most], rest[(worse | (flags != ""))[rest]][:most])
    return {
        noise.names[FIRST_SLOT + at]: Labeller(
            votes=int(table["votes"][at]),
            accuracy=float(accuracy.point[at]),
            interval=[float(accuracy.low[at]), float(accuracy.high[at])],
            basis="audits" if accuracy.is_audited[at] else "agreement",
            recent_accuracy=float(table["recent"][at]),
            confusion=_commonest_confusion(noise, FIRST_SLOT + at, classes),
            flag=str(flags[at]) or None,
            worse=bool(worse[at]),
            alarms=int(table["alarms"][at]),
        )
        for at in listed.tolist()
    }


def are_rules(table: Table) -> Flags:
    """Who has only ever named one class, and is not known to be a lazy worker."""
    is_backed = table["support"] >= 0.3 * table["full_support"] - 2
    are_rules: Flags = (table["sameness"] >= RULE_SAMENESS) & is_backed
    return are_rules


def are_worse(table: Table) -> Flags:
    """Who has raised an alarm, and has not come back since."""
    is_back = (table["recent"] >= table["accuracy_before"] - _LEAST_FALL) & (table["checks"] >= 50)
    worse: Flags = (table["alarms"] > 0) & ~is_back
    return worse


def _wilson(share: Floats, count: Floats) -> tuple[Floats, Floats]:
    centre = (share * count + _Z**2 / 2) / (count + _Z**2)
    half = _Z * np.sqrt(np.maximum(share * (1 - share), 0) * count + _Z**2 / 4) / (count + _Z**2)
    return centre - half, centre + half


def _accuracy(table: Table) -> _Accuracy:
    """A vote says as much about its labeller as the rest of its event says about the class."""
    votes = np.maximum(table["votes"], 1.0)
    blind, informed = table["expected_right"] / votes, table["informed"] / votes
    low, high = _wilson(blind, votes * informed**2)
    doubt = 0.3 * (1 - informed)
    # The model learns a rule, and then agrees with it whether it is right or not.
    low, high = np.where(are_rules(table), 0.0, low - doubt - _SHARED_ERRORS), high + doubt
    audits = table["audit_weight"] ** 2 / np.maximum(table["audit_squares"], 1e-12)
    found = table["audit_right"] / np.maximum(table["audit_weight"], 1e-12)
    point = (audits * found + _BLIND_WORTH * blind) / (audits + _BLIND_WORTH)
    is_audited = table["audits"] >= _LEAST_AUDITS
    point = np.where(is_audited, point, blind)
    low, high = np.where(is_audited, _wilson(found, audits), (low, high))
    return _Accuracy(point, np.clip(low, 0, point), np.clip(high, point, 1), is_audited)


def _flags(table: Table) -> np.ndarray:
    """By skill: the accuracy beyond that of guesses with the same classes, as in Cohen's kappa."""
    weight = np.maximum(table["weight"], 1e-12)
    right, lucky = table["right"] / weight, table["lucky"] / weight
    worth = np.minimum(weight, weight**2 / np.maximum(table["squares"], 1e-12))  # in plain votes
    high = _wilson(right, worth)[1]
    skill, most = ((it - lucky) / np.maximum(1 - lucky, 1e-12) for it in (right, high))
    is_inverting = (high < lucky) & (right < 0.6 * lucky)
    is_guessing = (skill < _GUESSING[0]) & (most < _GUESSING[1])
    return np.select([is_inverting, is_guessing], ["inverting", "guessing"], "")


def _commonest_confusion(noise: MatrixModel, slot: int, classes: Sequence[str]) -> Confusion | None:
    if slot >= len(noise.memory.details):
        return None
    details, count = noise.memory.details[slot], noise.classes
    wrong = details[:count, :count] * (1 - np.eye(count))
    seen, true = divmod(int(wrong.argmax()), count)
    if wrong[seen, true] < 1:
        return None
    share = float(wrong[seen, true] / details[TOTALS, true])
    return Confusion(true=classes[true], seen=classes[seen], share=share)
