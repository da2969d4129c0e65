"""Help that fits one screen: what a first job needs, and the other options by name."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterable

from unflip.cli.parser import Command
from unflip.options.declaring import Option, mention, shown

_COLUMN, _WIDEST, _ONE_SCREEN = 26, 100, 30


def overview(commands: Iterable[Command]) -> str:
    """The text of `unflip --help`."""
    return "\n".join(
        [
            "Usage: unflip COMMAND [OPTIONS]",
            "",
            "Learn from streams whose labels are partly wrong, and see how good the model is.",
            "",
            *(_entry(it.name, it.run.__doc__ or "", column=13) for it in commands),
            "",
            "unflip COMMAND --help explains a command, and unflip --version prints the version.",
        ]
    )


def page(command: Command, *, is_whole: bool) -> str:
    """The text of a command's --help or, if `is_whole`, of its --help-all."""
    is_whole = is_whole or len(command.options) <= _ONE_SCREEN
    usage = " ".join(["unflip", command.name, *(it.metavar for it in command.arguments)])
    lines = [f"Usage: {usage} [OPTIONS]", "", command.run.__doc__ or "", ""]
    lines += [_entry(it.metavar, it.help) for it in command.arguments]
    by_topic = defaultdict(list)
    for option in command.options:
        if option.is_basic and not is_whole:
            lines.append(_described(option))
        else:
            by_topic[option.topic].append(option)
    lines += [] if is_whole else ["", "More, explained by --help-all:"]
    for topic, options in by_topic.items():
        if is_whole:
            lines += ["", topic, *map(_described, options)]
        else:
            lines.append(_entry(topic, " ".join(mention(it.name) for it in options), column=17))
    return "\n".join(lines)


def _described(option: Option) -> str:
    default = option.shown or (option.default and shown(option.default))
    note = f" Default: {default}." if default else ""
    return _entry(f"{mention(option.name)} {option.metavar or ''}", option.help + note)


def _entry(name: str, text: str, column: int = _COLUMN) -> str:
    return textwrap.fill(
        text,
        max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 2 * _COLUMN),
        initial_indent=f"  {name} ".ljust(column),
        subsequent_indent=" " * column,
        break_on_hyphens=False,
    )
