"""The terms of the objective, as the batch and the streaming form both take them."""

import math
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Literal

Groups = Literal["label", "instance"]


@dataclass(frozen=True)
class Settings:
    """Each means the same for any number of rows and any units. 0 switches a term off."""

    lasso: float = 0.8
    ridge: float = 0.5
    frobenius: float = 0.0
    sparse: float = 1.2
    grouped: float = 0.1
    groups: Groups = "label"
    kernel: float = 0.0
    nuclear: float = 0.05
    atoms: int = 32
    bandwidth: float = 0.5

    def __post_init__(self) -> None:
        numbers = asdict(self)
        if numbers.pop("groups") not in ("label", "instance"):
            raise ValueError(f"groups is {self.groups!r}: give 'label' or 'instance'.")
        require_count("atoms", numbers.pop("atoms"))
        for name, value in numbers.items():
            if not (isinstance(value, Real) and math.isfinite(value) and float(value) >= 0):
                raise ValueError(f"{name} is {value!r}: give a finite number, 0 or more.")
        if self.bandwidth == 0:
            raise ValueError("bandwidth is 0: give a number above 0.")

    @classmethod
    def of(cls, estimator: object) -> "Settings":
        """The settings that an estimator holds as attributes of the same names."""
        return cls(**{name: getattr(estimator, name) for name in cls.__dataclass_fields__})


def require_count(name: str, value: object, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} is {value!r}: give a whole number, {least} or more.")
