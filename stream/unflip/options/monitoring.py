"""What is measured, and the noise that an experiment adds."""

from dataclasses import dataclass
from typing import Any

from unflip.options.declaring import either, option
from unflip.registry import INJECTIONS, InjectionEntry, resolve


def injection_forms(task: str | None = None) -> str:
    kinds = [kind for kind, entry in INJECTIONS.items() if task in (None, entry.task)]
    return either([f"{kind}:R" if kind else "RP,RN" for kind in kinds])


def injection_entry(spec: str) -> InjectionEntry:
    kind, colon, _ = spec.lower().partition(":")
    if (kind := kind.strip() * len(colon)) not in INJECTIONS:
        raise ValueError(f"give {injection_forms()}.")
    return INJECTIONS[kind]


def parse_injection(spec: str, seed: int = 0) -> Any:
    return resolve(injection_entry(spec).parse)(spec, seed)


@dataclass(frozen=True, kw_only=True)
class MonitoringOptions:
    TOPIC = "Figures"

    window: int = option(
        2000,
        "EVENTS",
        "The labelled events that the recent figures cover.",
        least=10,
        most=1_000_000,
        on_resume="may_change",
    )
    segment: tuple[str, ...] = option(
        (), "NAMES", "Give the quality for each value of these fields, even ignored ones."
    )
    inject: str | None = option(
        None,
        "SPEC",
        f"Take the labels as true and corrupt them: {injection_forms()}.",
        check=parse_injection,
    )
    exact_regret: bool = option(
        False,
        None,
        "Solve for the regret on the true labels.",
        tasks=("binary",),
        commands=("replay",),
        on_resume="forgotten",
    )
