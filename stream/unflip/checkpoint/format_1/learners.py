"""The binary learners and their flip rates."""

import numpy as np

from unflip.checkpoint.format_1.records import named
from unflip.state import State

_DESCENT = (
    "loss step_rule step radius intercept weighted piloted rho_pos rho_neg threshold seen_share "
    "events scale squared_norm"
)


def upgrade(job: State) -> None:
    rule = job["learner"].get("rule")
    if rule and "model" in rule:
        rule["model"] = {**named(rule["model"], _DESCENT), "offset": np.zeros(1)}
        (_experts if "beliefs" in rule["rates"] else _flip_model)(rule["rates"])
    elif rule:
        _experts(rule)
        job["learner"]["forest"], job["settings"]["trees"] = None, "off"


def _experts(experts: State) -> None:
    experts["beliefs"] = named(experts["beliefs"], mean=(4,), variance=(4,))
    scalars = "threshold threshold_odds follows_share share_events"
    experts["panel"] = named(experts["panel"], scalars, trust=(4,))
    panel, pair = experts["panel"], np.zeros((1, 2))
    panel.update(habit=panel["trust"], label_share=np.full(1, 0.5), age=np.zeros(1))
    panel.update(batch=pair, batched=pair, labels=pair, lost=pair)
    experts["stack"] = experts["corrector"] = None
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
    # Enough skill for the rates to be reported as they were, until new labels refute it.
    model["memory"].update(skill=np.full(1, 6.0), recent_skill=np.full(1, 6.0))
    model["memory"].update(lasting_skill=np.zeros(1), known=np.zeros((1, 2)))
    model["memory"].update(audit_squares=model["memory"]["audits"].sum(axis=2))
