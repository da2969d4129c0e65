"""What the user says about fields."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from unflip_records.records import LIST_SUFFIX

Role = Literal[
    "label", "true_label", "audit_label", "id", "ignore", "text", "categorical", "numeric"
]
ROLES: tuple[Role, ...] = (
    "true_label",
    "audit_label",
    "label",
    "id",
    "ignore",
    "text",
    "categorical",
    "numeric",
)
_ENDS = {"id": r"(?=$|\.\$oid$)"}  # `id.port` is a feature; MongoDB writes an id as `id.$oid`


@lru_cache(maxsize=1 << 14)
def folded(name: str) -> str:
    """A name or label without regard to case, or to spaces around and within it."""
    return " ".join(name.split()).casefold()


@lru_cache(maxsize=256)
def _pattern(name: str) -> str:
    """`name` with `*` for any text, followed by whatever is nested in that field."""
    literal = ".*?".join(map(re.escape, folded(name).split("*")))
    return rf"{literal}(?=$|\.|{re.escape(LIST_SUFFIX)})"


def is_named(field: str, name: str) -> bool:
    """Whether `field` is the one that a user calls `name`, or lies within it."""
    return re.match(_pattern(name), folded(field)) is not None


@dataclass(frozen=True)
class Roles:
    """Field names by role. The default, for the library, makes every field a feature."""

    label: tuple[str, ...] = ()
    true_label: tuple[str, ...] = ()
    audit_label: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    guess: bool = False  # whether to look out for ids, counters and timestamps among numbers

    @cached_property
    def _matcher(self) -> re.Pattern[str]:
        named = ((role, "|".join(map(_pattern, getattr(self, role)))) for role in ROLES)
        return re.compile(
            "|".join(
                f"(?P<{role}>(?:{names or '(?!)'}){_ENDS.get(role, '')})" for role, names in named
            )
        )

    def of(self, field: str) -> Role | None:
        match = self._matcher.match(folded(field))
        return match.lastgroup if match else None  # type: ignore[return-value]

    def fields_of(self, fields: list[str]) -> dict[Role | None, list[int]]:
        """The index of each of `fields`, under its role. Do not change the result."""
        return _by_role(self, tuple(fields))


@lru_cache(maxsize=2)  # most blocks have the fields of the one before
def _by_role(roles: Roles, fields: tuple[str, ...]) -> dict[Role | None, list[int]]:
    by_role: dict[Role | None, list[int]] = {role: [] for role in (*ROLES, None)}
    for index, field in enumerate(fields):
        by_role[roles.of(field)].append(index)
    return by_role
