"""The subcommands. Their options are declared in `unflip.options`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import unflip
from unflip.cli.config import Config
from unflip.cli.declared import Given, Only, with_options
from unflip.cli.help import Command, HelpAll
from unflip.cli.simulate import simulate
from unflip.options.files import Files
from unflip.options.kafka import Kafka
from unflip.options.running import Destinations, Running
from unflip.options.serving import Serving
from unflip.options.settings import Settings

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="Files, folders, - for standard input, or kafka://HOST:PORT/TOPIC.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model or a state folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
GivenSettings = Annotated[dict[str, Any], Given(Settings)]


def command(function: Callable[..., None]) -> None:
    app.command(cls=Command)(with_options(function))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"unflip {unflip.__version__}")
        raise typer.Exit


@app.callback()
def _unflip(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Learn from event streams whose labels are partly wrong, and see how good the model is."""


@command
def demo(as_json: AsJson = False) -> None:
    """Show the main claims on real data, in under a minute."""
    from unflip.cli.demo import show_demo

    show_demo(as_json=as_json)


@command
def replay(
    source: Sources,
    given: GivenSettings,
    destinations: Destinations,
    running: Running,
    serving: Serving,
    files: Files,
    kafka: Kafka,
    as_json: AsJson = False,
    config: Config = None,
    help_all: HelpAll = False,
) -> None:
    """Read a log to its end, learn from it, and print a summary."""
    from unflip.cli import jobs

    plan = jobs.plan_of(source, given, destinations, running, files, kafka)
    jobs.replay(plan, serving, as_json=as_json)


@command
def run(
    source: Sources,
    state: Annotated[
        Path, typer.Option(metavar="DIR", help="Where checkpoints go, and the run resumes from.")
    ],
    given: GivenSettings,
    destinations: Destinations,
    running: Running,
    serving: Serving,
    files: Files,
    kafka: Kafka,
    as_json: AsJson = False,
    config: Config = None,
    help_all: HelpAll = False,
) -> None:
    """Learn continuously, checkpoint, and serve a dashboard. Run it again to resume."""
    from unflip.cli.signals import stopping_on_signals

    with stopping_on_signals() as stopping:
        from unflip.cli import jobs

        plan = jobs.plan_of(source, given, destinations, running, files, kafka, state)
        jobs.run(plan, serving, stopping, as_json=as_json)


@command
def predict(
    model: Model,
    source: Sources,
    given: Annotated[GivenSettings, Only(("threshold", "explain"))],
    destinations: Annotated[Destinations, Only(("predictions", "rejects"))],
    files: Files,
    kafka: Kafka,
    config: Config = None,
) -> None:
    """Score events without learning from them. Predictions go to standard output by default."""
    from unflip.cli import jobs

    addresses = {"predictions": "-", **destinations.addresses()}
    jobs.predict(model, jobs.spec_of(source, files, kafka), given, addresses)


@command
def inspect(
    model: Model,
    top: Annotated[
        int, typer.Option(metavar="N", help="How many of the heaviest features to list.", min=0)
    ] = 15,
    as_json: AsJson = False,
) -> None:
    """Show a model's settings, position, metrics and heaviest features."""
    from unflip.cli.inspection import show_model

    show_model(model, top, as_json=as_json)


@command
def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="A saved model or a state folder.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    source: Sources,
    given: Annotated[GivenSettings, Only(("noise", "threshold"))],
    files: Files,
    kafka: Kafka,
    as_json: AsJson = False,
) -> None:
    """Score the same events with two models, and say how much better B is than A."""
    from unflip.cli.comparing import show_comparison
    from unflip.cli.jobs import spec_of

    show_comparison(first, second, spec_of(source, files, kafka), given, as_json=as_json)


@command
def rollback(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A stopped run's folder.")],
    to: Annotated[
        int | None,
        typer.Option(metavar="EVENTS", help="The last kept checkpoint up to this event.", min=0),
    ] = None,
    skip: Annotated[
        bool, typer.Option("--skip", help="Pass over what came after it, and do not read it again.")
    ] = False,
    until: Annotated[
        int | None,
        typer.Option(
            metavar="EVENTS", help="Skip only to the first checkpoint from this event on."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the checkpoints that a run has kept, or with --to go back to one."""
    from unflip.cli.rolling_back import show_rollback

    show_rollback(state, to, skip=skip, until=until, as_json=as_json)


command(simulate)
