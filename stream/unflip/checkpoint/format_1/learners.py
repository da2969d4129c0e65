"""The binary learners and their flip rates."""

from unflip.checkpoint.format_1.records import named
from unflip.state import State

_DESCENT = (
    "loss step_rule step radius intercept weighted piloted rho_pos rho_neg threshold seen_share "
    "events scale squared_norm"
)


def upgrade(job: State) -> None:
    rule = job["learner"].get("rule")
    if rule and "model" in rule:
        rule["model"] = named(rule["model"], _DESCENT)
        (_experts if "beliefs" in rule["rates"] else _flip_model)(rule["rates"])
    elif rule:
        _experts(rule)


def _experts(experts: State) -> None:
    experts["beliefs"] = named(experts["beliefs"], mean=(4,), variance=(4,))
    scalars = "threshold threshold_odds follows_share share_events"
    experts["panel"] = named(experts["panel"], scalars, trust=(4,))
    _flip_model(experts["tracker"])


def _flip_model(model: State) -> None:
    model["memory"] = named(
        model["memory"],
        "given audit_count pending age live retired faded audits_faded",
        **dict.fromkeys(("rates", "margins", "retired_rates", "retired_margins"), (2,)),
        **dict.fromkeys(("fresh", "recent", "lasting"), (2, 40)),
        curve=(4,),
        system=(4, 5),
        **dict.fromkeys(("alarms", "audits", "recent_audits"), (2, 2)),
    )
