"""The subcommands. Their options are declared in `unflip.options`."""

import threading
from collections.abc import Sequence
from pathlib import Path

import unflip
from unflip.cli import help
from unflip.cli.console import stopping_on_signals
from unflip.cli.parser import Argument, Call, Command, parse
from unflip.options.commands import Calling, Inspection, Rollback, Simulation
from unflip.options.declaring import Option, either, options_of
from unflip.options.files import Files
from unflip.options.kafka import Kafka
from unflip.options.running import Destinations, Results, Running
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

    jobs.learn(call, threading.Event())


def run(call: Call) -> None:
    """Learn continuously, checkpoint, and serve a dashboard. Run it again to resume."""
    if "state" not in call.options:
        raise InputError("give --state DIR, where checkpoints go and the run resumes from.")
    with stopping_on_signals() as stopping:
        from unflip.cli import jobs

        jobs.learn(call, stopping)


def review(call: Call) -> None:
    """Verify a stopped job's labels in the browser, until Ctrl-C."""
    with stopping_on_signals() as stopping:
        from unflip.cli.review import review_stopped_job

        review_stopped_job(call, stopping)


def predict(call: Call) -> None:
    """Score events without learning from them, to standard output by default."""
    from unflip.cli import jobs

    jobs.predict(call)


def inspect(call: Call) -> None:
    """Show a model's settings, position, metrics and strongest features."""
    from unflip.cli.models import show_model

    show_model(
        Path(call.arguments["model"]), call.of(Inspection).top, as_json=call.of(Calling).json
    )


def compare(call: Call) -> None:
    """Score the same events with two models, and say how much better B is than A."""
    from unflip.cli.jobs import source_of
    from unflip.cli.models import show_comparison

    a, b = call.arguments["a"], call.arguments["b"]
    show_comparison(a, b, source_of(call), call.given(Settings), as_json=call.of(Calling).json)


def rollback(call: Call) -> None:
    """List the checkpoints that a run has kept, or with --to go back to one."""
    from unflip.cli.models import show_rollback

    show_rollback(Path(call.arguments["state"]), call.of(Rollback), as_json=call.of(Calling).json)


def simulate(call: Call) -> None:
    """Write a seeded synthetic stream with noisy and true labels."""
    with stopping_on_signals() as stopping:
        from unflip.overwrite import OverwriteGuard
        from unflip.runtime.simulation import write_simulation

        guard = OverwriteGuard(call.inputs(), overwrite=call.of(Results).overwrite)
        destination, kafka = call.arguments["destination"], call.of(Kafka).for_connector()
        write_simulation(call.of(Simulation), destination, guard, kafka, stopping)


def _only(group: type, *names: str) -> list[Option]:
    return [options_of(group)[name] for name in names]


_SOURCES = Argument(
    "source", "SOURCE...", "Files, folders, - for standard input, or kafka://HOST:PORT/TOPIC."
)
_MODEL = Argument("model", "MODEL", "A saved model or a state folder.")
_COMPARED = Argument(
    "a", "A", "A saved model, a state folder, or the field with a model's scores or decisions."
)
_OF_LABELS = "label", "votes", "audit_label", "true_label", "positive", "abstain", "task"
_DESTINATION = Argument(
    "destination", "DEST", "A file (JSON Lines, .csv, .tsv, .parquet, .gz), - or a topic."
)
_JOB = Settings, Destinations, Running, Serving, Files, Kafka, Calling
_JSON = _only(Calling, "json")
_OVERWRITE = _only(Results, "overwrite")
_SCORING = (
    *_only(Settings, "threshold", "explain", "embed"),
    *_only(Destinations, "predictions", "rejects"),
    *_OVERWRITE,
)

COMMANDS = {
    command.name: command
    for command in (
        Command(demo, [], _JSON),
        Command(replay, [_SOURCES], _JOB),
        Command(run, [_SOURCES], _JOB),
        Command(
            review,
            [Argument("state", "STATE", "A stopped run's folder, or a replay's --review-state.")],
            [*_only(Serving, "listen"), *_only(Running, "review_host"), *_JSON],
        ),
        Command(predict, [_MODEL, _SOURCES], [*_SCORING, Files, Kafka, *_only(Calling, "config")]),
        Command(inspect, [_MODEL], [Inspection, *_JSON]),
        Command(
            compare,
            [_COMPARED, Argument("b", "B", "Another."), _SOURCES],
            [*_only(Settings, "noise", "threshold", *_OF_LABELS), Files, Kafka, *_JSON],
        ),
        Command(
            rollback, [Argument("state", "STATE", "A stopped run's folder.")], [Rollback, *_JSON]
        ),
        Command(simulate, [_DESTINATION], [Simulation, *_OVERWRITE, Kafka]),
    )
}


def run_command(words: Sequence[str]) -> int:
    """Carry out a command line. Return the exit status, unless an error is raised."""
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
