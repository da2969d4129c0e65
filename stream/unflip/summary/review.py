"""The summary's figures on reviewers."""

from typing import TypedDict

Word = str | list[str] | list[int] | None  # a label as the user spells it


class Disagreement(TypedDict):
    """An event on which reviewers differ, with the answer of each."""

    id: str | int | None
    is_audit: bool
    answers: dict[str, Word]


class Agreement(TypedDict):
    """How far reviewers agree, on the events that several of them have answered."""

    reviewers: dict[str, int]  # the events that each has answered
    compared: int
    agreement: float | None
    disputed: int
    disagreements: list[Disagreement]
