"""What defines a job. A checkpoint stores it, and a resume may not contradict it."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

from unflip.noise.injection import Injection
from unflip.noise.rates import Rates
from unflip.schema import Roles
from unflip_records.errors import InputError

ALGORITHM_SETTINGS = ("loss", "step", "radius", "horizon")
NMLD_SETTINGS = ("batch_size", "half_life")
_BINARY_SETTINGS = (*ALGORITHM_SETTINGS, "noise", "utility", "kernel", "positive")
_MAY_CHANGE = ("label_buffer", "max_wait")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Wait(NamedTuple):
    events: float
    seconds: float


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_rates(text: str) -> Rates:
    try:
        rho_pos, rho_neg = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--noise {text}: give two rates, such as 0.3,0.1.") from None
    try:
        return Rates.checked(rho_pos, rho_neg)
    except ValueError as error:
        raise InputError(f"--noise: {error}") from None


def parse_injection(spec: str, seed: int) -> Injection:
    try:
        return Injection.parse(spec, seed)
    except ValueError as error:
        raise InputError(f"--inject: {error}") from None


@dataclass(frozen=True)
class Settings:
    """Each is the option of the same name."""

    label: tuple[str, ...] = ("label",)
    true_label: str = "true_label"
    audit_label: str = "audit_label"
    id: str = "id"
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    positive: str | None = None
    label_separator: str | None = None
    noise: str = "auto"
    inject: str | None = None
    seed: int = 0
    learner: str = "auto"
    loss: str | None = None
    step: str | None = None
    radius: float | None = None
    horizon: int | None = None
    utility: str = "accuracy"
    kernel: str = "linear"
    batch_size: int | None = None
    half_life: float | None = None
    window: int = 2000
    unlabelled_as_negative: bool = False
    label_buffer: int = 200_000
    max_wait: str | None = None
    delay: int = 0

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        """From the options that were given. Settings that only one learner takes choose it."""
        settings = cls.restored(given)
        if "learner" not in given and settings._any_of(ALGORITHM_SETTINGS):
            settings = replace(settings, learner="unbiased")
        injection = settings.injection
        has_columns = len(settings.label) > 1 or "*" in settings.label[0]
        implied = settings._any_of((*NMLD_SETTINGS, "label_separator")) or has_columns
        if implied or settings.is_multilabel or (injection and injection.multilabel):
            return settings.for_label_sets()
        if settings.learner == "auto" and (names := settings._any_of(ALGORITHM_SETTINGS)):
            raise InputError(f"{flag(names[0])} needs --learner unbiased, weighted or plain.")
        return settings

    def __post_init__(self) -> None:
        _ = self.rates, self.wait  # a wrong one is reported before any input is read

    def for_label_sets(self) -> "Settings":
        """These settings for a multi-label job, or the reason why they do not fit one."""
        injection = self.injection
        if self.learner not in ("auto", "nmld"):
            raise InputError(
                f"--learner {self.learner} is binary, and this job is multi-label. Use nmld."
            )
        if names := self._any_of(_BINARY_SETTINGS):
            raise InputError(f"{flag(names[0])} is for binary labels, and this job is multi-label.")
        if injection and not injection.multilabel:
            raise InputError(
                "--inject RP,RN is for binary labels. Use extra:R, missing:R or dirty:R."
            )
        return replace(self, learner="nmld")

    def resumed_with(self, given: Mapping[str, Any], where: str) -> "Settings":
        """These stored settings, which the options given now may repeat but not contradict."""
        differences = [
            f"{flag(name)} was {shown(getattr(self, name))} and is now {shown(value)}"
            for name, value in given.items()
            if name not in _MAY_CHANGE and not self._agrees(name, value)
        ]
        if differences:
            raise InputError(
                f"{where} was made with other settings: {'; '.join(differences)}. "
                "Give the old ones or none, or use a new --state folder."
            )
        return replace(self, **{name: given[name] for name in _MAY_CHANGE if name in given})

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> "Settings":
        frozen: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in state.items()}
        return cls(**frozen)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        return {name: getattr(self, name) for name in self._any_of(tuple(self.state()))}

    @property
    def is_multilabel(self) -> bool:
        return self.learner == "nmld"

    @property
    def rates(self) -> Rates | None:
        return None if self.noise == "auto" else parse_rates(self.noise)

    @property
    def injection(self) -> Injection | None:
        return None if self.inject is None else parse_injection(self.inject, self.seed)

    @property
    def wait(self) -> Wait:
        text = self.max_wait or ("1000" if self.unlabelled_as_negative else "24h")
        parts = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text.strip())
        if parts is None:
            raise InputError(f"--max-wait {text}: give a number of events, or a time such as 30m.")
        amount, never = float(parts[1]), float("inf")
        return Wait(never, amount * _SECONDS[parts[2]]) if parts[2] else Wait(amount, never)

    @property
    def roles(self) -> Roles:
        """A field that is named as the label, or as a feature, loses the role of its name."""
        taken = (*self.label, *self.ignore, *self.text, *self.categorical, *self.numeric)
        true, audit, id_ = (
            () if name in taken else (name,)
            for name in (self.true_label, self.audit_label, self.id)
        )
        features = self.ignore, self.text, self.categorical, self.numeric
        return Roles(self.label, true, audit, id_, *features, guess=True)

    def _any_of(self, names: tuple[str, ...]) -> list[str]:
        defaults = {field.name: field.default for field in fields(self)}
        return [name for name in names if getattr(self, name) != defaults[name]]

    def _agrees(self, name: str, value: Any) -> bool:
        stored = getattr(self, name)
        if isinstance(stored, tuple):
            return sorted(stored) == sorted(value)
        if name == "noise":
            return self.rates == replace(self, noise=value).rates
        return bool(stored == value) or (name, stored, value) == ("learner", "nmld", "auto")


def shown(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(value) or "not given"
    return "not given" if value is None else str(value)
