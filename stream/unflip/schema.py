"""Which field has which role, and how the labels are spelled."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, get_args

from unflip_records.records import LIST_SUFFIX

# A field takes the first role that names it. Each is also the name of its option.
Role = Literal[
    "true_label",
    "audit_label",
    "correction_label",
    "reviewer",
    "label",
    "votes",
    "labeller",
    "id",
    "weight",
    "time",
    "blocked",
    "prediction",
    "score",
    "ignore",
    "text",
    "categorical",
    "numeric",
]
ROLES: tuple[Role, ...] = get_args(Role)
FieldsByRole = dict[Role | None, list[int]]
_ENDS = {"id": r"(?=$|\.\$oid$)"}  # `id.port` is a feature; MongoDB writes an id as `id.$oid`


@lru_cache(maxsize=1 << 14)
def folded(name: str) -> str:
    """A name or label without regard to case, Unicode form, or spaces around and within it."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


@lru_cache(maxsize=256)
def _pattern(name: str) -> str:
    """`name` with `*` for any text, followed by whatever is nested in that field."""
    literal = ".*?".join(map(re.escape, folded(name).split("*")))
    return rf"{literal}(?=$|\.|{re.escape(LIST_SUFFIX)})"


@lru_cache(maxsize=1024)  # asked for each column of each block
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
    correction_label: tuple[str, ...] = ()
    reviewer: tuple[str, ...] = ()
    votes: tuple[str, ...] = ()
    labeller: tuple[str, ...] = ()
    weight: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    score: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
    prediction: tuple[str, ...] = ()

    @cached_property
    def _matcher(self) -> re.Pattern[str]:
        # A list of labellers may lie within the label, as `answers.users` does beside `answers`.
        is_within = any(is_named(it, name) for it in self.labeller for name in self.label)
        roles = dict.fromkeys(("labeller",) * is_within + ROLES)
        named = ((role, "|".join(map(_pattern, getattr(self, role)))) for role in roles)
        return re.compile(
            "|".join(
                f"(?P<{role}>(?:{names or '(?!)'}){_ENDS.get(role, '')})" for role, names in named
            )
        )

    def of(self, field: str) -> Role | None:
        """The role of a field, or None for a feature that no option names."""
        match = self._matcher.match(folded(field))
        return match and match.lastgroup  # type: ignore[return-value]

    @cached_property
    def indexed(self) -> list[str]:
        """The names that choose an item of a list, such as `choices[0].text`."""
        names = (name for role in ROLES for name in getattr(self, role))
        return [name for name in names if re.search(r"\[-?\d+\]", name)]

    def fields_of(self, fields: list[str]) -> FieldsByRole:
        """The index of each of `fields`, under its role. Do not change the result."""
        return _by_role(self, tuple(fields))


@lru_cache(maxsize=2)  # most blocks have the fields of the one before
def _by_role(roles: Roles, fields: tuple[str, ...]) -> FieldsByRole:
    by_role: FieldsByRole = {role: [] for role in (*ROLES, None)}
    for index, field in enumerate(fields):
        by_role[roles.of(field)].append(index)
    return by_role


@dataclass(frozen=True)
class Schema:
    """How a model reads whole events and their labels. A loaded model has that of its job."""

    roles: Roles = Roles()
    positive: str | None = None
    abstain: str | None = None
    embed: str | None = None  # the sentence encoder for the text fields: its name, or a folder
