"""`unflip simulate`."""

import threading
from itertools import chain, takewhile
from typing import Any

from unflip.noise.injection import ClassInjection, Injection
from unflip.noise.synthetic import BinaryStream, ClassStream, Crowd, MultiLabelStream
from unflip.options import learning, monitoring
from unflip.options.commands import Simulation
from unflip.options.kafka import Kafka
from unflip.rates import Rates
from unflip.runtime import simulation
from unflip_records.errors import InputError

_LABELS, _CLASSES, _VOTES = 8, 4, 3


def parse_rates(text: str) -> Rates:
    try:
        return learning.parse_rates(text)
    except ValueError as error:
        raise InputError(f"--noise {text}: {error}") from None


def parse_injection(spec: str, seed: int) -> Any:
    try:
        return monitoring.parse_injection(spec, seed)
    except ValueError as error:
        raise InputError(f"--inject {spec}: {error}") from None


class Stream(Simulation):
    @property
    def injection(self) -> Any:
        if self.noise and (self.inject or self.labels):
            raise InputError(
                "--noise is for binary labels, and cannot go with --labels or --inject."
            )
        if self.inject or self.labels:
            return parse_injection(self.inject or "missing:0.3", self.seed)
        return Injection(parse_rates(self.noise or "0.3,0.1"), self.seed)

    def open(self) -> BinaryStream | MultiLabelStream | ClassStream:
        injection = self.injection
        if self.votes_per_event and not self.labellers:
            raise InputError("--votes-per-event needs --labellers.")
        if self.classes or self.labellers or isinstance(injection, ClassInjection):
            return self._open_classes()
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

    def _open_classes(self) -> ClassStream:
        if self.noise or self.drift_noise or self.labels or self.positive_share != 0.5:
            raise InputError(
                "classes cannot go with --noise, --drift-noise, --positive-share or --labels."
            )
        if self.labellers and self.inject:
            raise InputError("a crowd makes its own errors, so --labellers takes no --inject.")
        # Not the seed itself: noise injected later with that seed must not repeat this.
        source = parse_injection(self.inject or "sym:0.3", own_seed := self.seed + 2**32)
        if not isinstance(source, ClassInjection):
            raise InputError(f"--inject {self.inject} is not for classes. Use sym:R or pair:R.")
        crowd = self.labellers and Crowd(self.labellers, self.votes_per_event or _VOTES, own_seed)
        classes = self.classes or _CLASSES
        return ClassStream(self.features, classes, crowd or source, self.drift, self.seed)


def simulate(stream: Stream, destination: str, kafka: Kafka, stopping: threading.Event) -> None:
    opened = stream.open()
    is_garbled = isinstance(opened, MultiLabelStream) and stream.injection.dirty_share > 0
    frames = simulation.frames(opened, stream.events, stream.rate, garbled=is_garbled)
    # A signal ends it after a whole block, so that a file is closed in good order.
    first = next(frames)
    rest = takewhile(lambda _: not stopping.is_set(), frames)
    simulation.write(chain([first], rest), destination, kafka.for_connector())
