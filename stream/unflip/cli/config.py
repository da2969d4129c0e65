"""Options from a TOML file."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer

from unflip_records.errors import InputError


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
    known = {_key(name) for it in commands for option in it.params for name in option.opts}
    own = {_key(name): option for option in context.command.params for name in option.opts}
    context.default_map = {}
    for key, value in table.items():
        if _key(key) not in known - {"config", "help-all"}:
            near = "".join(f" Is it {name!r}?" for name in get_close_matches(_key(key), known, 1))
            raise InputError(f"--config {path}: there is no option {key!r}.{near}")
        if option := own.get(_key(key)):
            is_repeated = option.multiple or option.nargs < 0
            context.default_map[option.name] = _as_typed(value, is_repeated=is_repeated)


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
