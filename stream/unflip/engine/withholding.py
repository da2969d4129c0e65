"""A summary without the figures that rest on the silence of blocked events."""

from typing import Any

from unflip.evaluation.evaluator import OF_AGREEMENT
from unflip.summary import Summary


def without_baseless(summary: Summary, *, trusts_audits: bool) -> Summary:
    """Figures against true labels stay, and with `trusts_audits` those that rest on audits."""

    def scope(figures: Any) -> dict[str, Any]:
        is_period = "metrics" not in figures
        is_audited = trusts_audits and figures["basis"] == "audits"
        metrics = dict(figures if is_period else figures["metrics"])
        if observed := metrics["observed"]:
            metrics["observed"] = {
                it: observed[it] if it in OF_AGREEMENT else None for it in observed
            }
        unknown = ["if_random", *["estimated"] * (not is_audited)]
        metrics |= {name: None for name in unknown if name in metrics}
        kept = metrics if is_period else {**figures, "metrics": metrics}
        if is_audited:
            return kept
        return kept | {name: None for name in ("basis", "intervals", "trivial") if name in kept}

    found: Any = scope(summary) | {"window": scope(summary["window"])}
    found["segments"] = {
        field: {value: scope(it) for value, it in groups.items()}
        for field, groups in summary["segments"].items()
    }
    if periods := summary["periods"]:
        found["periods"] = {**periods, "rows": list(map(scope, periods["rows"]))}
    unobserved = {"observed": {"precision": None, "recall": None}}
    rows = [{**row, **unobserved} for row in summary.get("thresholds") or []]
    found["thresholds"] = rows if rows and found["window"]["basis"] else None
    withheld: Summary = found
    return withheld
