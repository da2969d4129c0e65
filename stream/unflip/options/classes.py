"""Several classes, and several labellers."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    TOPIC = "Labellers"


@dataclass(frozen=True, kw_only=True)
class ClassDestinations:
    TOPIC = "Labellers"
