"""The subcommands and their options."""

from pathlib import Path
from typing import Annotated

import typer

import unflip
from unflip.cli import options as o
from unflip.cli.groups import Config, given, with_groups
from unflip.cli.options import REPLAY, RUN, option

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"unflip {unflip.__version__}")
        raise typer.Exit


@app.callback()
def _unflip(
    version: Annotated[
        bool,
        option(
            None, None, "Print the version.", "--version", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Learn from event streams whose labels are partly wrong, and see how good the model is."""


@app.command()
def demo(as_json: o.AsJson = False) -> None:
    """Corrupt the labels of real data, and compare the plain and the corrected learner."""
    from unflip.cli.demo import show_demo

    show_demo(as_json=as_json)


@app.command()
@with_groups
def replay(
    source: o.Sources,
    fields: o.Fields,
    learner: o.Learner,
    outputs: o.Outputs,
    late: o.LateLabels,
    files: o.Files,
    kafka: o.Kafka,
    workers: o.Workers,
    labels: o.LabelSource = None,
    delay: Annotated[
        int | None, option(o.LATE, "N", "Hold each label back for N events.", min=0)
    ] = None,
    passes: Annotated[
        int, option(REPLAY, "N", "Learn N times. Metrics come from the first.", min=1)
    ] = 1,
    shuffle: Annotated[
        bool, option(REPLAY, None, "Hold the log in memory, in a random order.", "--shuffle")
    ] = False,
    test: Annotated[
        str | None, option(REPLAY, "FILE", "Held-out events to score the final model on.")
    ] = None,
    exact_regret: Annotated[
        bool, option(REPLAY, None, "Solve for the regret on the true labels.", "--exact-regret")
    ] = False,
    max_events: Annotated[int | None, option(REPLAY, "N", "Stop after N events.", min=1)] = None,
    config: Config = None,
) -> None:
    """Read a log to its end, learn from it, and print a summary."""
    from unflip.cli import running

    reading = running.Reading(files, kafka)
    plan = running.plan(
        reading.spec(source),
        outputs,
        workers,
        given={**given(fields, learner, late), **({"delay": delay} if delay else {})},
        labels=labels and reading.spec([labels]),
        test=test and reading.spec([test]),
        passes=passes,
        shuffle=shuffle,
        exact_regret=exact_regret,
        max_events=max_events,
    )
    running.replay(plan, as_json=outputs.as_json)


@app.command()
@with_groups
def run(
    source: o.Sources,
    state: Annotated[
        Path, option(RUN, "DIR", "Where checkpoints go, and where the run resumes from.")
    ],
    fields: o.Fields,
    learner: o.Learner,
    outputs: o.Outputs,
    late: o.LateLabels,
    files: o.Files,
    kafka: o.Kafka,
    workers: o.Workers,
    labels: o.LabelSource = None,
    follow: Annotated[
        bool, option(RUN, None, "Wait at the end of a file for more, as tail -F does.", "--follow")
    ] = False,
    listen: Annotated[
        str, option(RUN, "HOST:PORT", "For the dashboard, /metrics and /predict; or off.")
    ] = "127.0.0.1:9464",
    checkpoint_every: Annotated[
        int | None, option(RUN, "EVENTS", "Checkpoint by count as well.", min=1)
    ] = None,
    checkpoint_seconds: Annotated[
        float, option(RUN, "S", "The longest time between checkpoints.", min=0)
    ] = 30.0,
    max_events: Annotated[
        int | None, option(RUN, "N", "Stop after N events in the state's whole life.", min=1)
    ] = None,
    config: Config = None,
) -> None:
    """Learn continuously, checkpoint, and serve a dashboard. Run it again to resume."""
    from unflip.cli.signals import stopping_on_signals

    with stopping_on_signals() as stopping:
        from unflip.cli import running

        reading = running.Reading(files, kafka, follow=follow, is_run=True)
        plan = running.plan(
            reading.spec(source),
            outputs,
            workers,
            given=given(fields, learner, late),
            labels=labels and reading.spec([labels]),
            state=state,
            checkpoint_every=checkpoint_every,
            checkpoint_seconds=checkpoint_seconds,
            max_events=max_events,
        )
        running.run(plan, listen, stopping, as_json=outputs.as_json)


@app.command()
@with_groups
def predict(
    model: o.Model,
    source: o.Sources,
    files: o.Files,
    kafka: o.Kafka,
    predictions: o.Predictions = "-",
    rejects: o.Rejects = None,
    config: Config = None,
) -> None:
    """Score events without learning from them."""
    from unflip.cli import running

    destinations = {"predictions": predictions, "rejects": rejects}
    running.predict(model, running.Reading(files, kafka).spec(source), destinations)


@app.command()
def inspect(
    model: o.Model,
    top: Annotated[
        int, option(None, "N", "How many of the heaviest features to list.", min=0)
    ] = 15,
    as_json: o.AsJson = False,
) -> None:
    """Show a model's settings, position, metrics and heaviest features."""
    from unflip.cli.inspection import show_model

    show_model(model, top, as_json=as_json)


@app.command()
@with_groups
def simulate(
    destination: Annotated[
        str,
        typer.Argument(
            metavar="DEST", help="A file (JSON Lines, .csv, .tsv, .parquet, .gz), - or a topic."
        ),
    ],
    kafka: o.Kafka,
    events: Annotated[int, option(None, "N", "How many; 0 for no end.", min=0)] = 100_000,
    features: Annotated[int, option(None, "N", "Numeric features.", min=2, max=10_000)] = 10,
    noise: Annotated[
        str | None, option(None, "RP,RN", "The flip rates.", show_default="0.3,0.1")
    ] = None,
    positive_share: Annotated[float, option(None, "P", "Of the true labels.")] = 0.5,
    labels: Annotated[
        int | None, option(None, "N", "Write label sets over N labels.", min=1, max=2048)
    ] = None,
    inject: Annotated[
        str | None,
        option(
            None,
            "SPEC",
            "The noise of label sets: extra:R, missing:R or dirty:R.",
            show_default="missing:0.3",
        ),
    ] = None,
    drift: Annotated[
        int, option(None, "EVENTS", "Move the boundary this often; 0 for never.", min=0)
    ] = 0,
    drift_noise: Annotated[
        str | None, option(None, "RP,RN", "Rates that alternate with --noise at each move.")
    ] = None,
    rate: Annotated[
        float | None, option(None, "N", "At most N events a second.", min=0.001)
    ] = None,
    seed: Annotated[
        int, option(None, "N", "The same seed gives the same stream.", min=0, max=2**32 - 1)
    ] = 0,
) -> None:
    """Write a seeded synthetic stream with noisy and true labels."""
    from unflip.cli import simulating

    stream = simulating.Stream(
        features, noise, positive_share, labels, inject, drift, drift_noise, seed
    )
    simulating.simulate(stream, destination, kafka, events, rate)
