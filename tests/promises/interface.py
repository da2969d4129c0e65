"""The public interface as it is now. `python -m tests.promises.interface` prints it."""

import inspect
import json
import re

import pytest

import unflip
from tests.serve.snapshots import binary_summary, classes_summary, multilabel_summary, snapshot_of
from unflip.cli.commands import COMMANDS
from unflip.options.declaring import mention
from unflip.serve.metrics import render_ages, render_figures

_NAMED_BY_USERS = ("fields", "labels", "labellers", "by_class")


def signatures(*, positional: bool = False) -> dict[str, list[str]]:
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        found = [it for it in found if not (positional and it.kind is it.KEYWORD_ONLY)]
        return [str(it.replace(annotation=it.empty)) for it in found if it.name != "self"]

    found = {}
    for name in (*unflip.__all__, "SklearnClassifier"):
        found[name] = parameters(public := getattr(unflip, name))
        for attribute, member in inspect.getmembers(public) if inspect.isclass(public) else ():
            function = getattr(member, "fget", member)
            if attribute[0] != "_" and getattr(function, "__module__", "").startswith("unflip"):
                found[f"{name}.{attribute}"] = parameters(function)
    return found


def options() -> list[str]:
    return [
        f"{name} {word}"
        for name, it in COMMANDS.items()
        for word in [*(a.name for a in it.arguments), *(mention(o.name) for o in it.options)]
    ]


def metrics() -> list[str]:
    """Each series' name with the names of its labels."""
    summaries = binary_summary(), classes_summary(), multilabel_summary()
    snapshots = [snapshot_of(summary, lag={"0": 1}, checkpoint_time=1.0) for summary in summaries]
    text = b"".join(render_figures(it) + render_ages(it, 2.0) for it in snapshots).decode()
    series = re.findall(r"^unflip_\w+(?:\{.*\})?", text, re.M)
    return sorted({re.sub(r'="[^"]*"', "", name) for name in series})


def keys_of(summary: dict, path: str = "") -> set[str]:
    found = set()
    for key, value in summary.items():
        name = f"{path}{'*' if path[:-1] in _NAMED_BY_USERS else key}"
        first = value[0] if isinstance(value, list) and value else value
        found |= {name, *(keys_of(first, f"{name}.") if isinstance(first, dict) else ())}
    return found


class _AtLeast(dict):
    def __eq__(self, found):
        return isinstance(found, dict) and {key: found.get(key) for key in self} == dict(self)


def as_released(expected, within=1e-9):
    """Equal to `expected`, but for keys added since, and for another processor's last digits."""
    if isinstance(expected, dict):
        return _AtLeast({key: as_released(value, within) for key, value in expected.items()})
    if isinstance(expected, list):
        return [as_released(item, within) for item in expected]
    if isinstance(expected, float):
        return pytest.approx(expected, rel=within, abs=within)
    return expected


_COUNTS = ("task", "learner", "events", "outcomes", "rejected_by_reason", "late_labels")
_AUDIT_COUNTS = ("used", "queued", "answered", "repeated", "corrections", "waiting", "unmatched")
_MEASURED = ("observed", "true")


def nulls_of(summary: dict, path: str = "") -> set[str]:
    """The keys with no value, as `keys_of` names them."""
    found = set()
    for key, value in summary.items():
        name = f"{path}{'*' if path[:-1] in _NAMED_BY_USERS else key}."
        first = value[0] if isinstance(value, list) and value else value
        found |= nulls_of(first, name) if isinstance(first, dict) else set() if value else {name}
    return found


def assert_keeps(summary: dict, released: dict, *, is_exact: bool) -> None:
    """Every key and count stays. Estimates may change, or be null for want of evidence.

    With `is_exact` the learner is as it was, so what was measured against labels stays too.
    One that has been mended since may not have got worse.
    """
    gone, nulls = keys_of(released) - keys_of(summary), tuple(nulls_of(summary))
    gone -= {key.removesuffix(".") for key in nulls_of(released)}  # those of other kinds of label
    assert [key for key in sorted(gone) if not key.startswith(nulls)] == []
    assert summary == as_released({key: released[key] for key in _COUNTS})
    audits = released.get("audits") or {}
    assert summary["audits"] == as_released(
        {it: audits[it] for it in _AUDIT_COUNTS if it in audits}
    )
    if is_exact:
        measured = {basis: released["metrics"][basis] for basis in _MEASURED}
        assert summary["metrics"] == as_released(measured, within=1e-6)  # as losses are summed
    basis = "true" if released["metrics"]["true"] else "observed"
    metric, before = next(iter(released["metrics"][basis].items()))
    assert summary["metrics"][basis][metric] >= before - 0.01


if __name__ == "__main__":
    print(
        json.dumps({"python": signatures(), "options": options(), "metrics": metrics()}, indent=1)
    )
