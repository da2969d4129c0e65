"""What a job hands to people to check."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from unflip.review.suspects import RecentSuspects, Suspects
from unflip.state import Alignment, State
from unflip.steps import Outputs


class Reviewer:
    def __init__(self) -> None:
        self._suspects = RecentSuspects()

    def note(self, suspects: Suspects | None, outputs: Outputs) -> None:
        if suspects is not None:
            self._suspects.add(suspects)
            columns = {"event": suspects.origins.events, **suspects.columns}
            outputs.write("suspects", suspects.origins, columns)

    def report(self) -> dict[str, Any]:
        return {"suspects": self._suspects.report()}

    def warnings(self) -> Iterable[str]:
        return ()

    def state(self) -> State:
        return {"suspects": self._suspects.state()}

    def restore(self, state: State) -> None:
        self._suspects.restore(state["suspects"])

    def merge(self, parts: Sequence[Self], alignments: Sequence[Alignment]) -> None:
        self._suspects.merge([part._suspects for part in parts])
