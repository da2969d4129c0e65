"""One declaration gives an option its flag, its config key, its Python argument and its check."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from unflip_records.errors import InputError

# What a resumed job does with an option: refuse another value, take it, or forget the stored one.
OnResume = Literal["fixed", "may_change", "forgotten"]


class Option(NamedTuple):
    metavar: str | None
    help: str
    shown: str | None = None  # the default as the help shows it, if not the value itself
    choices: Sequence[str] = ()
    least: float | None = None
    most: float | None = None
    check: Callable[[Any], object] | None = None  # raises ValueError, with the cause
    tasks: Sequence[str] = ()  # that take it, if not all. Giving it can choose the first
    learners: Sequence[str] = ()  # likewise
    commands: Sequence[str] = ()  # that have it, if not all that have its group
    on_resume: OnResume = "fixed"
    is_basic: bool = False  # a first job may need it, so the short help explains it
    splits: bool = True  # a list may be typed with commas
    # Filled in from the field and its class:
    name: str = ""
    default: Any = None
    kind: Any = str  # str, int, float, bool, Path or tuple
    topic: str = ""

    def checked(self, value: Any) -> Any:
        """`value` as the option holds it, from the command line or from Python."""
        if value is None:
            return self.default
        try:
            value = self._converted(value)
            self._check_range(value)
            if self.check:
                self.check(value)
        except ValueError as error:
            raise InputError(f"{mention(self.name)} {shown(value)}: {error}") from None
        return value

    def _converted(self, value: Any) -> Any:
        is_many = isinstance(value, Iterable) and not isinstance(value, str)
        if self.kind is tuple:
            return tuple(map(str, value if is_many else [value]))
        if self.kind is str:
            return ",".join(map(str, value)) if is_many else str(value)
        wanted: Any = {int: Integral, float: Real, bool: bool, Path: str | Path}[self.kind]
        if not isinstance(value, wanted) or isinstance(value, bool) != (self.kind is bool):
            raise ValueError(f"give {_KIND_WORDS[self.kind]}.")
        return self.kind(value)

    def _check_range(self, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise ValueError(f"choose {either(self.choices)}.")
        if self.least is not None and not value >= self.least:
            raise ValueError(f"give at least {self.least:,}.")
        if self.most is not None and not value <= self.most:
            raise ValueError(f"give at most {self.most:,}.")


_KIND_WORDS = {int: "a whole number", float: "a number", bool: "True or False", Path: "a path"}


def option(default: Any, metavar: str | None, help: str, **more: Any) -> Any:
    """A field of a dataclass that groups options, and whose `TOPIC` heads them in the help."""
    return dataclasses.field(default=default, metadata={"option": Option(metavar, help, **more)})


@cache
def options_of(group: type) -> dict[str, Option]:
    found = {}
    for field in dataclasses.fields(group):
        if "option" in field.metadata:
            home: Any = next(
                c for c in group.__mro__ if field.name in vars(c).get("__annotations__", ())
            )
            kind = get_args(field.type)[0] if isinstance(field.type, UnionType) else field.type
            found[field.name] = field.metadata["option"]._replace(
                name=field.name,
                default=field.default,
                kind=get_origin(kind) or kind,
                topic=home.TOPIC,
            )
    return found


def checked_values(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The `given` options of a group, each checked."""
    options = options_of(group)
    for name in given.keys() - options.keys():
        near = "".join(f" Is it {close!r}?" for close in get_close_matches(name, options, 1))
        raise TypeError(f"there is no option {name!r}.{near}")
    return {name: options[name].checked(value) for name, value in given.items()}


def mention(name: str) -> str:
    """An option as a message names it. `as_keywords` respells that for a Python caller."""
    return "--" + name.rstrip("_").replace("_", "-")


def as_keywords(message: str, names: Iterable[str]) -> str:
    keywords = {mention(name): f"`{name}`" for name in names}
    return re.sub(r"--[a-z-]+", lambda found: keywords.get(found[0], found[0]), message)


def either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def shown(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "not given"
    return "not given" if value is None else str(value)
