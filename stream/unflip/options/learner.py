"""The learner, and the noise that it allows for."""

from dataclasses import dataclass

from unflip.options.classes import is_matrix_file
from unflip.options.declaring import either, option
from unflip.rates import Known, Rates, known_rates
from unflip.registry import LEARNERS

_BINARY = ("binary",)
_DESCENDING = ("unbiased", "weighted", "plain")


def parse_rates(text: str) -> Rates:
    try:
        rho_pos, rho_neg = map(float, text.split(","))
    except ValueError:
        raise ValueError("give two rates, such as 0.3,0.1.") from None
    return Rates.checked(rho_pos, rho_neg)


def parse_noise(text: str) -> Known:
    """The flip rates that are given. A file holds a matrix for classes, and none of them."""
    if is_matrix_file(text):
        return None
    words = [word.strip() for word in text.split(",")]
    try:
        rho_pos, rho_neg = (None if word == "auto" else float(word) for word in words)
    except ValueError:
        if words == ["auto"]:
            return None
        raise ValueError("give two rates, such as 0.3,0.1 or auto,0.") from None
    return known_rates(rho_pos, rho_neg)


@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    """The options that choose and tune the learner."""

    TOPIC = "Learner"

    learner: str = option(
        "auto",
        "NAME",
        f"{either(LEARNERS)}. The plain one corrects nothing. Label sets take auto or nmld.",
        choices=LEARNERS,
    )
    noise: str | None = option(
        None,
        "auto|RP,RN|FILE",
        "Declares that labels are wrong at random, so quality can be estimated with no audits: "
        "auto, or the shares of positives and of negatives that arrive flipped (either may be "
        "auto). For classes, a matrix in a .json or .csv file.",
        check=parse_noise,
        on_resume="may_change",
        is_basic=True,
    )
    seed: int = option(0, "N", "The seed for all that is drawn by chance.", least=0, most=2**32 - 1)
    utility: str = option(
        "accuracy",
        "NAME",
        "What to be best at: accuracy, am or cost:FP,FN.",
        on_resume="may_change",
        tasks=_BINARY,
    )
    trees: str = option(
        "auto",
        "WHEN",
        "The default learner's forest: auto (while it earns its cost), on or off.",
        choices=("auto", "on", "off"),
        on_resume="may_change",
        tasks=("binary", "multiclass"),
        learners=("auto", "plain"),
    )
    kernel: str = option(
        "linear",
        "NAME",
        "linear, or rbf for random Fourier features.",
        choices=("linear", "rbf"),
        tasks=_BINARY,
    )
    loss: str | None = option(
        None,
        "NAME",
        "The loss of unbiased and weighted: logistic, hinge, huber or squared.",
        shown="logistic",
        tasks=_BINARY,
        learners=_DESCENDING,
    )
    step: str | None = option(
        None,
        "RULE",
        "Their step size: adaptive, paper, anytime or a number.",
        shown="adaptive",
        tasks=_BINARY,
        learners=_DESCENDING,
    )
    radius: float | None = option(
        None,
        "W",
        "The greatest length of their weight vector.",
        shown="10",
        tasks=_BINARY,
        learners=_DESCENDING,
    )
    horizon: int | None = option(
        None,
        "EVENTS",
        "The events that --step paper is set for. Files are counted, and other sources need "
        "this or --max-events.",
        least=1,
        tasks=_BINARY,
        learners=_DESCENDING,
    )
    batch_size: int | None = option(
        None,
        "EVENTS",
        "The largest mini-batch.",
        least=1,
        shown="1024",
        tasks=("multilabel",),
    )
    half_life: float | None = option(
        None,
        "EVENTS",
        "The age at which an event counts for half. By default nothing is forgotten.",
        tasks=("multilabel",),
    )

    @property
    def known_rates(self) -> Known:
        return parse_noise(self.noise or "auto")

    @property
    def rates(self) -> Rates | None:
        """Both, if they are given."""
        return self.known_rates if isinstance(self.known_rates, Rates) else None
