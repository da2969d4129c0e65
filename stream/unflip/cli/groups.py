"""Options that several commands share, declared once as dataclasses."""

import dataclasses
import inspect
import tomllib
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from unflip_records.errors import InputError


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each dataclass parameter of `command` to Typer as its fields."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()  # type: ignore[arg-type]
        else:
            parameters.append(parameter)

    @wraps(command)
    def grouped(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(
                **{f.name: options.pop(f.name) for f in dataclasses.fields(group)}
            )  # type: ignore[operator]
        command(**options)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    grouped.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return grouped


def given(*groups: Any) -> dict[str, Any]:
    """The options that were set. Lists of names are split at commas."""
    values = {name: value for group in groups for name, value in vars(group).items()}
    return {
        name: [part for item in value for part in item.split(",")]
        if isinstance(value, list)
        else value
        for name, value in values.items()
        if value is not None and value != []
    }


def _load_config(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the command's defaults, so that the command line wins."""
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"--config {path}: {getattr(error, 'strerror', error)}.") from error
    # One file serves replay and run alike: each passes over the other's options.
    commands = context.find_root().command.commands.values()  # type: ignore[attr-defined]
    known = {
        _key(name): option
        for command in commands
        for option in command.params
        for name in option.opts
    }
    context.default_map = {}
    for key, value in table.items():
        option = known.get(_key(key))
        if option is None or option.name == "config":
            near = "".join(f" Is it {name!r}?" for name in get_close_matches(_key(key), known, 1))
            raise InputError(f"--config {path}: there is no option {key!r}.{near}")
        context.default_map[option.name] = _as_typed(
            value, is_repeated=option.multiple or option.nargs < 0
        )


def _key(name: str) -> str:
    return name.lstrip("-").replace("_", "-")


def _as_typed(value: Any, *, is_repeated: bool) -> Any:
    """A TOML value as it would be typed on the command line."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    return items if is_repeated else ",".join(items)


Config = Annotated[
    Path | None,
    typer.Option(
        callback=_load_config,
        is_eager=True,
        metavar="FILE.toml",
        help="The same options from a file.",
    ),
]
