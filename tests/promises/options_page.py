"""docs/options.md, from the options' declarations: `python -m tests.promises.options_page`."""

import re
from pathlib import Path

from unflip.cli.commands import COMMANDS
from unflip.options.declaring import either, mention, options_of, shown
from unflip.options.settings import Settings

PAGE = Path(__file__).parents[2] / "docs/options.md"
_JOBS = "replay", "run"
_TASKS = {"binary": "binary labels", "multiclass": "classes", "multilabel": "label sets"}
_OPENING = """# Options

These tables are for `replay` and `run`, and the [other commands](#other-commands) follow. An option
is also a key in a [config file](cli.md#config-files). One that shapes the model or its figures is
an argument of [`Engine`](python.md) too. NAMES are separated by commas, or the option is repeated.
A SOURCE or DEST is a path, `-`, or `kafka://HOST:PORT/TOPIC`.

<!-- Edit stream/unflip/options/, and run: python -m tests.promises.options_page -->
"""
_PAGES = {
    "Fields": "[Fields](fields.md) says how each is read without these options.",
    "Learner": "[Methods](methods.md) describes the learners.",
    "Review": "[Verifying labels](review.md) shows how these are used.",
    "Late labels": "[Late labels](late-labels.md) has the rules.",
    "Outputs": "[The command line](cli.md#outputs) describes their rows and formats.",
    "Reading files": "[Input](input.md) says what is found without these options.",
    "Workers": "[Scaling](scaling.md) says when workers pay.",
    "Kafka": "[Kafka](kafka.md) has the guarantees and the client's options.",
}


def _flags(names) -> str:
    return ", ".join(f"`{mention(name)}`" for name in names)


def _row(option, commands=()) -> str:
    notes = [option.help]
    if default := option.shown or (option.default and shown(option.default)):
        notes.append(f"Default: {default}.")
    only = [f"`{it}`" for it in commands] if len(commands) == 1 else []
    if option.tasks:
        only.append(either([_TASKS[it] for it in option.tasks]))
    notes += [f"Only for {' and '.join(only)}."] * bool(only)
    text = re.sub(r"--[a-z-]+|'\S*\*\S*'|\*|\w+<KEY>", r"`\g<0>`", " ".join(notes))
    usage = " ".join(filter(None, [mention(option.name), option.metavar]))
    cells = (it.replace("|", "\\|") for it in (f"`{usage}`", text))
    return f"| {' | '.join(cells)} |"


def _table(rows) -> str:
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows]) + "\n"


def page() -> str:
    commands, topics = {}, {}
    for name in _JOBS:
        for option in COMMANDS[name].options:
            commands.setdefault(option, []).append(name)
    for option, names in commands.items():
        topics.setdefault(option.topic, []).append(_row(option, names))
    parts = [_OPENING]
    for topic, rows in topics.items():
        parts += [f"## {topic}\n", *[f"{_PAGES.get(topic)}\n"] * (topic in _PAGES), _table(rows)]
    changed, forgotten = (
        _flags(it.name for it in options_of(Settings).values() if it.on_resume == rule)
        for rule in ("may_change", "forgotten")
    )
    parts += [
        "## On a resume\n",
        f"A resume may change these stored settings: {changed}. "
        "`--embed` may only give a new place for the same encoder.\n",
        f"These are not stored, so give them each time: {forgotten}.\n",
        "## Other commands\n",
    ]
    for name, command in COMMANDS.items():
        if name not in _JOBS:
            shared = [it for it in command.options if it in commands]
            groups = [it for it in ("Reading files", "Kafka") if it in {o.topic for o in shared}]
            named = _flags(it.name for it in shared if it.topic not in groups)
            links = [f"[{it}](#{it.lower().replace(' ', '-')})" for it in groups]
            rest = f", and those under {' and '.join(links)}" * bool(links)
            own = [_row(it) for it in command.options if it not in commands]
            parts += [f"`{name}` takes {named}{rest}." + " It also has its own:" * bool(own) + "\n"]
            parts += [_table(own)] * bool(own)
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
