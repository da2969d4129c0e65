"""An outside model's probability is no longer a feature. Waiting rows keep it as their last."""

from unflip.state import State

_NOT_DENSE = -1


def upgrade(saved: State) -> None:
    job = saved["job"]
    if job["settings"].get("score"):
        job["learner"]["source"] = {"names": {"names": [], "places": 0}}
        fields = job["encoder"]["fields"]
        job["encoder"]["columns"], fields["column"] = [], 0 * fields["column"] + _NOT_DENSE
