"""`unflip simulate`."""

from dataclasses import dataclass

from unflip.noise.injection import Injection
from unflip.noise.rates import Rates
from unflip.noise.synthetic import BinaryStream, MultiLabelStream
from unflip.options import learning, monitoring
from unflip.options.kafka import Kafka
from unflip.runtime import simulation
from unflip_records.errors import InputError

_LABELS = 8


def parse_rates(text: str) -> Rates:
    try:
        return learning.parse_rates(text)
    except ValueError as error:
        raise InputError(f"--noise {text}: {error}") from None


def parse_injection(spec: str, seed: int) -> Injection:
    try:
        injection: Injection = monitoring.parse_injection(spec, seed)
    except ValueError as error:
        raise InputError(f"--inject {spec}: {error}") from None
    return injection


@dataclass
class Stream:
    """Each field is the option of the same name."""

    features: int
    noise: str | None
    positive_share: float
    labels: int | None
    inject: str | None
    drift: int
    drift_noise: str | None
    seed: int

    @property
    def injection(self) -> Injection:
        if self.noise and (self.inject or self.labels):
            raise InputError(
                "--noise is for binary labels, and cannot go with --labels or --inject."
            )
        if self.inject or self.labels:
            return parse_injection(self.inject or "missing:0.3", self.seed)
        return Injection(parse_rates(self.noise or "0.3,0.1"), self.seed)

    def open(self) -> BinaryStream | MultiLabelStream:
        injection = self.injection
        if self.labels and not injection.multilabel:
            raise InputError(
                "--inject RP,RN is for binary labels. Use extra:R, missing:R or dirty:R."
            )
        if self.drift_noise and (injection.multilabel or not self.drift):
            raise InputError("--drift-noise needs --drift, and binary labels.")
        other = parse_rates(self.drift_noise) if self.drift_noise else None
        try:
            if injection.multilabel:
                return MultiLabelStream(
                    self.features, self.labels or _LABELS, injection, self.drift, self.seed
                )
            return BinaryStream(
                self.features,
                self.positive_share,
                injection.rates,
                self.drift,
                self.seed,
                other_noise=other,
            )
        except ValueError as error:
            raise InputError(str(error)) from error


def simulate(
    stream: Stream, destination: str, kafka: Kafka, events: int, rate: float | None
) -> None:
    frames = simulation.frames(
        stream.open(), events, rate, garbled=stream.injection.dirty_share > 0
    )
    simulation.write(frames, destination, kafka.for_connector())
