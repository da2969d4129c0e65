"""Flip rates, given or estimated."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Rates(NamedTuple):
    """The chance that a true positive, and that a true negative, arrives with the other label."""

    rho_pos: float
    rho_neg: float

    @classmethod
    def checked(cls, rho_pos: float, rho_neg: float) -> "Rates":
        """The rates, or a ValueError if nothing could be learned under them."""
        if not (rho_pos >= 0 and rho_neg >= 0 and rho_pos + rho_neg < 1):
            raise ValueError(
                f"impossible flip rates {rho_pos}, {rho_neg}: "
                "each must be at least 0, and their sum below 1."
            )
        return cls(float(rho_pos), float(rho_neg))


class OneRate(NamedTuple):
    """One rate is given, and the one that is None is to be estimated."""

    rho_pos: float | None
    rho_neg: float | None


Known = Rates | OneRate | None


def known_rates(rho_pos: float | None, rho_neg: float | None) -> Known:
    """The rates that are given, or a ValueError if nothing could be learned under them."""
    rates = Rates.checked(rho_pos or 0.0, rho_neg or 0.0)
    if rho_pos is None and rho_neg is None:
        return None
    return OneRate(rho_pos, rho_neg) if rho_pos is None or rho_neg is None else rates


@dataclass(frozen=True)
class RateEstimate:
    """What is known about the rates. The 95% intervals of given rates are single points."""

    source: Literal["given", "estimated", "audited"]
    rho_pos: float
    rho_neg: float
    rho_pos_interval: tuple[float, float]
    rho_neg_interval: tuple[float, float]
    identified: bool = True  # False when the data cannot tell noise from overlapping classes
    audits: int = 0  # verified labels seen so far

    @property
    def matrix(self) -> list[list[float]]:
        """The chance of each seen label (columns) for each true one. The negative is first."""
        return [[1 - self.rho_neg, self.rho_neg], [self.rho_pos, 1 - self.rho_pos]]
