"""Learn continuously from event streams whose labels are partly wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unflip.engine.loading import load
    from unflip.learners.auto import AutoClassifier
    from unflip.learners.fourier import RandomFourierFeatures
    from unflip.learners.linear.unbiased import UnbiasedClassifier
    from unflip.learners.linear.weighted import WeightedClassifier
    from unflip.learners.nmld.batch import NMLD
    from unflip.learners.nmld.minibatch import MiniBatchNMLD

__version__ = "0.1.0"
__all__ = [
    "NMLD",
    "AutoClassifier",
    "MiniBatchNMLD",
    "RandomFourierFeatures",
    "UnbiasedClassifier",
    "WeightedClassifier",
    "load",
]

# Imported on first use, so that `unflip --help` does not wait for NumPy and Numba.
_HOMES = {
    "NMLD": "learners.nmld.batch",
    "AutoClassifier": "learners.auto",
    "MiniBatchNMLD": "learners.nmld.minibatch",
    "RandomFourierFeatures": "learners.fourier",
    "UnbiasedClassifier": "learners.linear.unbiased",
    "WeightedClassifier": "learners.linear.weighted",
    "load": "engine.loading",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'unflip' has no attribute {name!r}")
    return getattr(import_module(f"unflip.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
