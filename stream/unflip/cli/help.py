"""Help that fits one screen: what a first job needs, and the other options by name."""

import shutil
import textwrap
from collections import defaultdict
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

BASIC = "!"  # before an option's topic
_COLUMN, _WIDEST = 26, 100


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(self.page(ctx, is_whole=False))

    def page(self, ctx: Any, *, is_whole: bool) -> str:
        arguments: Any = [it for it in self.params if not isinstance(it, TyperOption)]
        options: Any = [it for it in self.params if isinstance(it, TyperOption)]
        is_whole = is_whole or not any("--help-all" in it.opts for it in options)
        usage = " ".join([ctx.command_path, *(it.metavar for it in arguments), "[OPTIONS]"])
        lines = [f"Usage: {usage}", "", self.help or "", ""]
        lines += [_entry(it.metavar, it.help) for it in arguments]
        by_topic = defaultdict(list)
        for option in options:
            is_first = not _topic(option) or (not is_whole and _topic(option).startswith(BASIC))
            by_topic["" if is_first else _topic(option).removeprefix(BASIC)].append(option)
        lines += map(_described, by_topic.pop("", []))
        if not is_whole:
            lines += ["", "More, explained by --help-all:"]
        for topic, listed in by_topic.items():
            if is_whole:
                lines += ["", topic, *map(_described, listed)]
            else:
                lines.append(_entry(topic, " ".join(it.opts[0] for it in listed), column=17))
        return "\n".join(lines)


def _show_all(context: typer.Context, is_asked: bool) -> None:
    if is_asked:
        print(context.command.page(context, is_whole=True))  # type: ignore[attr-defined]
        raise typer.Exit


HelpAll = Annotated[
    bool,
    typer.Option("--help-all", help="Explain every option.", callback=_show_all, is_eager=True),
]


def _topic(option: Any) -> str:
    return option.rich_help_panel or ""


def _described(option: Any) -> str:
    default = option.show_default if isinstance(option.show_default, str) else option.default
    is_told = default is not None and default is not False
    note = " Required." if option.required else f" Default: {default}." * is_told
    return _entry(f"{option.opts[0]} {option.metavar or ''}", option.help + note)


def _entry(name: str, text: str, column: int = _COLUMN) -> str:
    return textwrap.fill(
        text,
        max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 2 * _COLUMN),
        initial_indent=f"  {name} ".ljust(column),
        subsequent_indent=" " * column,
        break_on_hyphens=False,
    )
