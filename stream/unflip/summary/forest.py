"""The default learner's trees, and the features that it relies on."""

from typing import TypedDict


class ForestReport(TypedDict):
    mode: str
    awake: bool
    trees: int
    refits: int
    share: float  # of the stack, which holds the trees, in the answer
    columns: int
    columns_left_out: int


class Importance(TypedDict):
    feature: str
    importance: float
