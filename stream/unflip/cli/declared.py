"""Groups of declared options, as Typer takes them."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer

from unflip.cli.help import BASIC
from unflip.options.declaring import Option, checked_values, mention, options_of, shown


class Given(NamedTuple):
    """Marks a parameter that takes only the options that were set, as a map."""

    group: type


class Only(NamedTuple):
    """Marks a parameter whose group gives a command just these options."""

    names: tuple[str, ...]


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show each parameter of `command` that is a group of options to Typer as those options."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[type, list[Option], bool]] = {}
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        kind, *marks = get_args(kind) if get_origin(kind) is Annotated else (kind,)
        given = next((mark.group for mark in marks if isinstance(mark, Given)), None)
        if not dataclasses.is_dataclass(group := given or kind):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        only = next((mark.names for mark in marks if isinstance(mark, Only)), None)
        options = [
            option
            for option in options_of(group).values()
            if (option.name in only if only else _is_for(option, command.__name__))
        ]
        groups[parameter.name] = group, options, bool(given)  # type: ignore[assignment]
        parameters += map(_parameter, options)

    @wraps(command)
    def grouped(**typed: Any) -> None:
        for name, (group, options, as_map) in groups.items():
            values = {option.name: _split(option, typed.pop(_key(option))) for option in options}
            given = checked_values(group, {key: it for key, it in values.items() if it is not None})
            typed[name] = given if as_map else group(**given)
        command(**typed)

    grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return grouped


def _is_for(option: Option, command: str) -> bool:
    return not option.commands or command in option.commands


def _key(option: Option) -> str:
    return f"option_{option.name}"


def _parameter(option: Option) -> inspect.Parameter:
    """Its default is None, so that a resumed run can tell what was given."""
    is_plain = option.default in (None, False, (), 0)
    described = typer.Option(
        mention(option.name),
        metavar=option.metavar,
        help=option.help,
        show_default=option.shown or (not is_plain and shown(option.default)),
        rich_help_panel=BASIC * option.is_basic + option.topic,
    )
    kind = list[str] if option.kind is tuple else option.kind
    return inspect.Parameter(
        _key(option),
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, described],
    )


def _split(option: Option, value: Any) -> Any:
    if option.kind is not tuple or not value:
        return None if value == [] else value
    return [part for item in value for part in item.split(",")] if option.splits else value
