"""How a job is run this time: its outputs, its checkpoints and its workers."""

from dataclasses import dataclass
from pathlib import Path

from unflip.options.classes import ClassDestinations
from unflip.options.declaring import option
from unflip.options.review import ReviewAccess, ReviewDestinations

_REPLAY, _RUN = ("replay",), ("run",)


@dataclass(frozen=True, kw_only=True)
class Destinations(ClassDestinations, ReviewDestinations):
    """Where each kind of row goes. Each name is also that of an output in `Outputs.write`."""

    TOPIC = "Outputs"

    predictions: str | None = option(
        None, "DEST", "Each prediction: JSON lines, or a table by its name.", is_basic=True
    )
    rejects: str | None = option(None, "DEST", "Each rejected event, with its place and reason.")

    def addresses(self) -> dict[str, str]:
        """The destinations that were given, by name."""
        return {name: address for name, address in vars(self).items() if address}


@dataclass(frozen=True, kw_only=True)
class Results:
    """The files that are written at the end, and what any output may replace."""

    TOPIC = "Outputs"

    save: Path | None = option(None, "FILE", "The model at the end.", is_basic=True)
    report: Path | None = option(
        None, "FILE.html", "The dashboard's charts, in one file.", is_basic=True
    )
    overwrite: bool = option(False, None, "Replace an existing file that unflip did not write.")


@dataclass(frozen=True, kw_only=True)
class Checkpoints:
    """Where and how often a run saves its state."""

    TOPIC = "Checkpoints"

    state: Path | None = option(
        None,
        "DIR",
        "Where checkpoints go, and the run resumes from. Required.",
        commands=_RUN,
        is_basic=True,
    )
    checkpoint_every: int | None = option(
        None, "EVENTS", "Checkpoint by count as well.", least=1, commands=_RUN
    )
    checkpoint_seconds: float = option(
        30.0,
        "S",
        "The time between checkpoints, or longer if they are slow to write.",
        least=0,
        commands=_RUN,
    )
    keep: int | None = option(
        None, "N", "Keep N older checkpoints to roll back to.", least=0, most=1000, commands=_RUN
    )


@dataclass(frozen=True, kw_only=True)
class Workers:
    """How the work is shared among Dask workers."""

    TOPIC = "Workers"

    workers: int | None = option(
        None,
        "N",
        "Share the work among N local processes; with --scheduler, the shares in a round.",
        least=1,
    )
    scheduler: str | None = option(None, "ADDRESS", "Share the work on this Dask cluster.")
    round_events: int | None = option(
        None,
        "N",
        "The most that each worker takes between merges.",
        least=1,
        shown="200000; multi-label 25000",
    )


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What is read beside the events, and how much of them."""

    TOPIC = "What is read"

    labels: str | None = option(
        None, "SOURCE", "A second source, whose records hold an id and a label."
    )
    from_: Path | None = option(None, "MODEL", "Start from a saved model, with fresh metrics.")
    max_events: int | None = option(
        None, "N", "Stop after N records; for a run, in the state's whole life.", least=1
    )
    passes: int = option(
        1,
        "N",
        "Learn the log N times. Metrics and outputs come from the first pass.",
        least=1,
        commands=_REPLAY,
    )
    shuffle: bool = option(
        False,
        None,
        "Learn in a seeded random order. The log is held in memory, up to 2 GiB of text.",
        commands=_REPLAY,
    )
    test: str | None = option(
        None, "FILE", "Held-out events to score the final model on.", commands=_REPLAY
    )


@dataclass(frozen=True, kw_only=True)
class Running(ReviewAccess, Workers, Checkpoints, Results, Inputs):
    """The options of one `replay` or `run` that no checkpoint stores."""

    @property
    def is_shared_out(self) -> bool:
        return bool(self.workers or self.scheduler)
