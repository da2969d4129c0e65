"""Format 3 remembers how labels and times are written, and reads more collections, and vectors."""

from unflip.state import State

_UNIX = 1


def upgrade(saved: State) -> None:
    job = saved["job"]
    job["target"]["normaliser"] = {"declared": [], "folded": []}
    job["encoder"]["as_format_2"], job["encoder"]["fields"]["time_forms"] = True, {}
    job["encoder"] |= {"vectors": {"is_on": False, "lengths": []}, "meaning": None}
    for source in "event_times", "label_times":
        job[source] = {"clock": _UNIX, "day_first": None}
