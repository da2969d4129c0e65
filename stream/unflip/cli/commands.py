"""The subcommands. Their options are declared in `unflip.options`."""

from collections.abc import Sequence
from pathlib import Path

import unflip
from unflip.cli import help
from unflip.cli.parsing import Argument, Call, Command, parse
from unflip.options.commands import Calling, Inspection, Rollback, Simulation
from unflip.options.declaring import Option, either, options_of
from unflip.options.files import Files
from unflip.options.kafka import Kafka
from unflip.options.running import Destinations, Running
from unflip.options.serving import Serving
from unflip.options.settings import Settings
from unflip_records.errors import InputError


def demo(call: Call) -> None:
    """Show the main claims on data that comes with River."""
    from unflip.cli.demo import show_demo

    show_demo(as_json=call.of(Calling).json)


def replay(call: Call) -> None:
    """Read a log to its end, learn from it, and print a summary."""
    from unflip.cli import jobs

    jobs.replay(jobs.plan_of(call), call.of(Serving), as_json=call.of(Calling).json)


def run(call: Call) -> None:
    """Learn continuously, checkpoint, and serve a dashboard. Run it again to resume."""
    from unflip.cli.signals import stopping_on_signals

    if "state" not in call.options:
        raise InputError("give --state DIR, where checkpoints go and the run resumes from.")
    with stopping_on_signals() as stopping:
        from unflip.cli import jobs

        jobs.run(jobs.plan_of(call), call.of(Serving), stopping, as_json=call.of(Calling).json)


def predict(call: Call) -> None:
    """Score events without learning from them, to standard output by default."""
    from unflip.cli import jobs

    addresses = {"predictions": "-", **call.of(Destinations).addresses()}
    jobs.predict(Path(call.arguments["model"]), jobs.spec_of(call), call.given(Settings), addresses)


def inspect(call: Call) -> None:
    """Show a model's settings, position, metrics and strongest features."""
    from unflip.cli.inspection import show_model

    show_model(
        Path(call.arguments["model"]), call.of(Inspection).top, as_json=call.of(Calling).json
    )


def compare(call: Call) -> None:
    """Score the same events with two models, and say how much better B is than A."""
    from unflip.cli.comparing import show_comparison
    from unflip.cli.jobs import spec_of

    a, b = (Path(call.arguments[name]) for name in "ab")
    show_comparison(a, b, spec_of(call), call.given(Settings), as_json=call.of(Calling).json)


def rollback(call: Call) -> None:
    """List the checkpoints that a run has kept, or with --to go back to one."""
    from unflip.cli.rolling_back import show_rollback

    show_rollback(Path(call.arguments["state"]), call.of(Rollback), as_json=call.of(Calling).json)


def simulate(call: Call) -> None:
    """Write a seeded synthetic stream with noisy and true labels."""
    from unflip.cli.signals import stopping_on_signals

    with stopping_on_signals() as stopping:
        from unflip.cli import simulating

        stream, destination = call.of(simulating.Stream), call.arguments["destination"]
        simulating.simulate(stream, destination, call.of(Kafka), stopping)


def _only(group: type, *names: str) -> list[Option]:
    return [options_of(group)[name] for name in names]


_SOURCES = Argument(
    "source", "SOURCE...", "Files, folders, - for standard input, or kafka://HOST:PORT/TOPIC."
)
_MODEL = Argument("model", "MODEL", "A saved model or a state folder.")
_DESTINATION = Argument(
    "destination", "DEST", "A file (JSON Lines, .csv, .tsv, .parquet, .gz), - or a topic."
)
_JOB = Settings, Destinations, Running, Serving, Files, Kafka, Calling
_JSON = _only(Calling, "json")
_SCORING = *_only(Settings, "threshold", "explain"), *_only(Destinations, "predictions", "rejects")

COMMANDS = {
    command.name: command
    for command in (
        Command(demo, [], _JSON),
        Command(replay, [_SOURCES], _JOB),
        Command(run, [_SOURCES], _JOB),
        Command(predict, [_MODEL, _SOURCES], [*_SCORING, Files, Kafka, *_only(Calling, "config")]),
        Command(inspect, [_MODEL], [Inspection, *_JSON]),
        Command(
            compare,
            [_MODEL._replace(name="a", metavar="A"), Argument("b", "B", "Another."), _SOURCES],
            [*_only(Settings, "noise", "threshold"), Files, Kafka, *_JSON],
        ),
        Command(
            rollback, [Argument("state", "STATE", "A stopped run's folder.")], [Rollback, *_JSON]
        ),
        Command(simulate, [_DESTINATION], [Simulation, Kafka]),
    )
}


def obey(words: Sequence[str]) -> int:
    """The exit status, unless an error is raised."""
    name, *rest = words or ["--help"]
    if name in ("-h", "--help"):
        print(help.overview(COMMANDS.values()))
        return 0 if words else 2
    if name == "--version":
        print(f"unflip {unflip.__version__}")
    elif name not in COMMANDS:
        raise InputError(f"there is no command {name!r}. Choose {either(list(COMMANDS))}.")
    elif {"-h", "--help", "--help-all"} & set(rest):
        print(help.page(COMMANDS[name], is_whole="--help-all" in rest))
    else:
        COMMANDS[name].run(parse(COMMANDS[name], rest, COMMANDS.values()))
    return 0
