"""The figures that only classes and labellers have."""

from typing import TypedDict


class ClassFigures(TypedDict, total=False):
    pass
