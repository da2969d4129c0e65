"""What audits and other labellers' votes say of each labeller. The model is never asked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unflip.noise.binomial import exact_interval
from unflip.noise.matrices.likelihood import RULE_SAMENESS
from unflip.noise.matrices.memory import FIRST_SLOT
from unflip.noise.matrices.model import MatrixModel
from unflip.noise.matrices.peers import LEAST_FALL
from unflip.summary.classes import Confusion, Labeller
from unflip.tables import Table
from unflip_records.arrays import Flags, Floats

_Z = 2.33  # as for all figures by audits
_LEAST_AUDITS = 10  # of one labeller's votes, for an accuracy
_GUESSING = 0.1, 0.3  # the most skill that a guesser seems to have, and may have
_INVERTING = 0.6  # of the hits that a guesser has


def matrix_by_name(matrix: Floats, names: Sequence[Any], most: int) -> dict[Any, dict[Any, float]]:
    """The matrix as `{true: {seen: chance}}`, with the `most` largest entries of each row."""
    kept = np.sort(np.argsort(-matrix, axis=1, kind="stable")[:, :most], axis=1)
    rows = zip(names, kept.tolist(), np.take_along_axis(matrix, kept, 1).tolist(), strict=False)
    return {true: {names[at]: it for at, it in zip(*row, strict=True)} for true, *row in rows}


def labeller_metrics(
    noise: MatrixModel, classes: Sequence[str], most: int | None = None, *, by_audits: bool = True
) -> dict[str, Labeller]:
    """The record of the `most` busiest labellers, and of as many others flagged or worse.

    Without `by_audits`, the audits are not known to be a fair sample, and are left out.
    """
    table = noise.memory.labellers[FIRST_SLOT : len(noise.names)]
    is_audited = (table["audits"] >= _LEAST_AUDITS) & by_audits
    flags, worse = _flags(table, is_audited), are_worse(table)
    order = np.argsort(-table["votes"], kind="stable")
    rest = order[len(order) if most is None else most :]
    listed = np.append(order[:most], rest[(worse | (flags != ""))[rest]][:most])
    accuracy = _share(table["audit_right"], table["audit_weight"])
    ends = exact_interval(accuracy, _audits_worth(table)) if is_audited.any() else ()
    recent = _share(table["recent_audit_right"], table["recent_audit_weight"])

    def record(at: int) -> Labeller:
        own, audited = table[at], is_audited[at]
        return Labeller(
            votes=int(own["votes"]),
            agreement=float(own["matches"] / own["pairs"]) if own["pairs"] else None,
            recent_agreement=float(own["recent_matches"]) if own["pairs"] else None,
            audits=int(own["audits"] * by_audits),
            accuracy=float(accuracy[at]) if audited else None,
            interval=[float(end[at]) for end in ends] if audited else None,
            basis="audits" if audited else None,
            recent_accuracy=float(recent[at]) if audited else None,
            confusion=_commonest_confusion(noise, FIRST_SLOT + at, classes) if audited else None,
            flag=str(flags[at]) or None,
            worse=bool(worse[at]),
            alarms=int(own["alarms"]),
        )

    return {noise.names[FIRST_SLOT + at]: record(at) for at in listed.tolist()}


def are_rules(table: Table) -> Flags:
    """Who has only ever named one class, and is not known to be a lazy worker."""
    is_backed = table["support"] >= 0.3 * table["full_support"] - 2
    are_rules: Flags = (table["sameness"] >= RULE_SAMENESS) & is_backed
    return are_rules


def are_worse(table: Table) -> Flags:
    """Who has raised an alarm, and has not come back since."""
    fall = table["backed_before"] - _share(table["backed"], table["witnessed"])
    worse: Flags = (table["alarms"] > 0) & (fall > LEAST_FALL / 2)
    return worse


def _share(part: Floats, whole: Floats) -> Floats:
    return np.clip(part / np.maximum(whole, 1e-12), 0, 1)


def _audits_worth(table: Table) -> Floats:
    worth: Floats = table["audit_weight"] ** 2 / np.maximum(table["audit_squares"], 1e-12)
    return worth


def _wilson(share: Floats, count: Floats) -> tuple[Floats, Floats]:
    centre = (share * count + _Z**2 / 2) / (count + _Z**2)
    half = _Z * np.sqrt(share * (1 - share) * count + _Z**2 / 4) / (count + _Z**2)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def _flags(table: Table, is_audited: Flags) -> np.ndarray:
    """By audits where they decide it, and otherwise by the votes of credible labellers."""
    right, luck = (_share(table[it], table["audit_weight"]) for it in ("audit_right", "audit_luck"))
    audits = _audits_worth(table) * is_audited
    by_audits, is_cleared = _flags_by_skill(right, luck, audits), _wilson(right, audits)[0] > luck
    backed, luck = (_share(table[it], table["witnessed"]) for it in ("backed", "backed_luck"))
    trials = table["witnessed"] * _share(table["votes"], table["pairs"])
    # Two labellers agree less than either is right, so the usual agreement stands for full skill.
    beyond = np.array([backed - luck, 1 - luck]) * trials * (_wilson(backed, trials)[0] > luck)
    usual = beyond[0].sum() / max(beyond[1].sum(), 1e-12)
    by_peers = _flags_by_skill(backed, luck, trials * (usual > 0), usual)
    return np.where((by_audits != "") | is_cleared, by_audits, by_peers)


def _flags_by_skill(right: Floats, luck: Floats, trials: Floats, full: float = 1.0) -> np.ndarray:
    """Skill is the share of hits beyond luck, as in Cohen's kappa, over that of `full` skill."""
    high = _wilson(right, trials)[1]
    skill, most = ((it - luck) / np.maximum(full * (1 - luck), 1e-12) for it in (right, high))
    is_inverting = (high < luck) & (right < luck * (1 - full * (1 - _INVERTING)))
    is_guessing = (trials > 0) & (skill < _GUESSING[0]) & (most < _GUESSING[1])
    return np.select([is_inverting, is_guessing], ["inverting", "guessing"], "")


def _commonest_confusion(noise: MatrixModel, slot: int, classes: Sequence[str]) -> Confusion | None:
    if slot >= len(noise.memory.audited):
        return None
    audited = noise.memory.audited[slot, : noise.classes, : noise.classes]
    wrong = audited * (1 - np.eye(noise.classes))
    seen, true = divmod(int(wrong.argmax()), noise.classes)
    if not wrong[seen, true]:
        return None
    share = float(wrong[seen, true] / audited[:, true].sum())
    return Confusion(true=classes[true], seen=classes[seen], share=share)
