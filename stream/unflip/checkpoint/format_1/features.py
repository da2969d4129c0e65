"""The encoder and the scaler."""

from unflip.checkpoint.format_1.records import named
from unflip.state import State


def upgrade(job: State) -> None:
    learner = job["learner"]
    if scaler := learner.get("inputs", learner)["scaler"]:
        fields = "count origin total squares since centre gain due"
        scaler["table"] = named(scaler["table"], fields)
