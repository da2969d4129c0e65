"""Labellers lose what the model made of them, and start to count their agreement with others."""

from typing import Any

_BY_MODEL = "credit", "recent", "informed", "accuracy_before"
_NEW = (
    *("audit_luck", "pairs", "matches", "match_luck", "recent_matches", "witnessed", "backed"),
    *("backed_luck", "doubted", "doubted_backed", "backed_before"),
)


def upgrade(saved: dict[str, Any]) -> None:
    if "words" not in (learner := saved["job"]["learner"]):  # not several classes
        return
    noise = learner["noise"]
    kept = {name: it for name, it in noise["labellers"].items() if name not in _BY_MODEL}
    recent = {f"recent_{name}": kept[name] for name in ("audit_weight", "audit_right")}
    noise["labellers"] = kept | recent | dict.fromkeys(_NEW, 0 * kept["votes"])
    noise["audited"] = None
