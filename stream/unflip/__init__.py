"""Learn continuously from event streams whose labels are partly wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unflip.engine.engine import Engine
    from unflip.engine.monitor import Monitor
    from unflip.engine.stored_jobs import load, save
    from unflip.learners.classes.classifier import MultiClassClassifier
    from unflip.learners.classifier import AutoClassifier
    from unflip.learners.fourier import RandomFourierFeatures
    from unflip.learners.label_sets.classifier import MultiLabelClassifier
    from unflip.learners.linear.classifiers import UnbiasedClassifier, WeightedClassifier
    from unflip.learners.nmld.batch import NMLD
    from unflip.learners.nmld.minibatch import MiniBatchNMLD
    from unflip.learners.scikit import SklearnClassifier as SklearnClassifier

__version__ = "0.1.0"
__all__ = [
    "NMLD",
    "AutoClassifier",
    "Engine",
    "MiniBatchNMLD",
    "Monitor",
    "MultiClassClassifier",
    "MultiLabelClassifier",
    "RandomFourierFeatures",
    "UnbiasedClassifier",
    "WeightedClassifier",
    "load",
    "save",
]

# Imported on first use, so that `unflip --help` does not wait for NumPy and Numba.
_HOMES = {
    "NMLD": "learners.nmld.batch",
    "AutoClassifier": "learners.classifier",
    "MiniBatchNMLD": "learners.nmld.minibatch",
    "MultiClassClassifier": "learners.classes.classifier",
    "MultiLabelClassifier": "learners.label_sets.classifier",
    "RandomFourierFeatures": "learners.fourier",
    "UnbiasedClassifier": "learners.linear.classifiers",
    "WeightedClassifier": "learners.linear.classifiers",
    "Engine": "engine.engine",
    "Monitor": "engine.monitor",
    "SklearnClassifier": "learners.scikit",  # not in __all__, as it needs scikit-learn
    "load": "engine.stored_jobs",
    "save": "engine.stored_jobs",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'unflip' has no attribute {name!r}")
    return getattr(import_module(f"unflip.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
