"""From a command line and a config file to checked options."""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from unflip.options.declaring import Option, mention, options_of
from unflip_records.errors import InputError

Group = TypeVar("Group")


class Argument(NamedTuple):
    """A positional argument of a command."""

    name: str
    metavar: str  # one that ends in ... takes all the rest
    help: str


class Call(NamedTuple):
    """A command's checked arguments and options, from its command line and config file."""

    arguments: dict[str, Any]
    options: dict[str, Any]  # only those that were given

    def given(self, group: type) -> dict[str, Any]:
        """The options of `group` that were given."""
        return {name: it for name, it in self.options.items() if name in options_of(group)}

    def of(self, group: Callable[..., Group]) -> Group:
        """The options of `group`, with its defaults."""
        return group(**self.given(group))  # type: ignore[arg-type]

    def inputs(self) -> list[str]:
        """Every path that the command may read, with "-" for standard input."""
        named = [self.options.get(name) for name in ("labels", "test", "from_", "config", "noise")]
        of_kafka = [it.partition("=")[2] for it in self.options.get("kafka_option", ())]
        paths = *self.arguments.get("source", ()), self.arguments.get("model"), *named
        return [*(str(it) for it in paths if it), *filter(os.path.isfile, of_kafka)]


class Command(NamedTuple):
    """A subcommand, with what it takes."""

    run: Callable[[Call], None]  # its name and its docstring are the command's
    arguments: Sequence[Argument]
    groups: Sequence[type | Option]

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def options(self) -> list[Option]:
        found: list[Option] = []
        for group in self.groups:
            found += [group] if isinstance(group, Option) else options_of(group).values()
        return [it for it in found if not it.commands or self.name in it.commands]


class _ArgumentParser(argparse.ArgumentParser):
    """Raises InputError where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse(command: Command, words: Sequence[str], others: Iterable[Command]) -> Call:
    """Read a command line. It wins over a config file, which may hold `others`' options too."""
    parser = _ArgumentParser(f"unflip {command.name}", add_help=False, allow_abbrev=False)
    flags = {mention(option.name): option for option in command.options}
    parser.add_argument("arguments", nargs="*")
    for flag, option in flags.items():
        action = {bool: "store_true", tuple: "append"}.get(option.kind, "store")
        parser.add_argument(flag, dest=option.name, action=action, default=None)
    words = list(words)
    end = words.index("--") if "--" in words else len(words)
    parsed, unknown = parser.parse_known_intermixed_args(list(_attached(words[:end], flags)))
    for word in unknown[:1]:
        parser.error(f"there is no option {word}{_near(word.partition('=')[0], flags)}")
    typed = {name: value for name, value in vars(parsed).items() if value is not None}
    stored = _from_config(Path(typed["config"]), command, others) if "config" in typed else {}
    positional, arguments = typed.pop("arguments", []) + words[end + 1 :], {}
    for name, metavar, _ in command.arguments:
        count = len(positional) if metavar.endswith("...") else 1
        taken, positional = positional[:count] or stored.get(name), positional[count:]
        if not taken:
            parser.error(f"give {metavar.rstrip('.')}")
        arguments[name] = taken if metavar.endswith("...") else taken[0]
    if positional:
        parser.error(f"{positional[0]} is one argument too many")
    given = {**stored, **typed}
    options = {it.name: _checked(it, given[it.name]) for it in flags.values() if it.name in given}
    return Call(arguments, {name: value for name, value in options.items() if value != ()})


def _attached(words: Sequence[str], flags: Mapping[str, Option]) -> Iterator[str]:
    """`--flag value` as `--flag=value`, since argparse takes a value such as -ve for a flag."""
    rest = iter(words)
    for word in rest:
        value = next(rest, None) if word in flags and flags[word].kind is not bool else None
        yield word if value is None else f"{word}={value}"


def _checked(option: Option, value: Any) -> Any:
    if option.kind is tuple and option.splits:
        value = [part for item in value for part in item.split(",")]
    elif option.kind in (int, float):
        with suppress(ValueError):
            value = option.kind(value)
    elif option.kind is bool:
        value = {"true": True, "false": False}.get(str(value).lower(), value)
    return option.checked(value)


def _from_config(path: Path, command: Command, others: Iterable[Command]) -> dict[str, Any]:
    """The file's values as they would be typed."""
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"--config {path}: {cause}.") from error
    known, own, values = {key for it in others for key in _by_key(it)}, _by_key(command), {}
    for key, value in table.items():
        if _key(key) not in known - {"config"}:
            raise InputError(f"--config {path}: there is no option {key!r}{_near(key, known)}.")
        if isinstance(value, dict):
            value = [f"{name}={item}" for name, item in value.items()]
        items = [str(item) for item in (value if isinstance(value, list) else [value])]
        if it := own.get(_key(key)):
            values[it.name] = (
                items if isinstance(it, Argument) or it.kind is tuple else ",".join(items)
            )
    return values


def _by_key(command: Command) -> dict[str, Argument | Option]:
    named: list[Argument | Option] = [*command.arguments, *command.options]
    return {_key(it.name): it for it in named}


def _key(name: str) -> str:
    return mention(name.lstrip("-"))[2:]


def _near(name: str, known: Iterable[str]) -> str:
    return "".join(f" (is it {it!r}?)" for it in get_close_matches(name, list(known), 1))
