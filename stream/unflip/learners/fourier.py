"""Random Fourier features as a River transformer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from river import base

from unflip.features.batch import Batch
from unflip.features.encoder import Encoder
from unflip.features.frames import frame_like
from unflip.features.kernel import COMPONENTS, Frequencies
from unflip.learners.arguments import CopiedOnLoad, positive_number, whole_number
from unflip.learners.linear.inputs import unscaled
from unflip_records.arrays import Floats


class RandomFourierFeatures(CopiedOnLoad, base.MiniBatchTransformer):
    """Maps an event to features whose inner products approximate exp(-gamma ‖x - x'‖²).

    A linear model on them acts like one with the Gaussian kernel. They mix all of an event's
    features, where River's `RBFSampler` expands each on its own. Standardise first. A missing
    value counts as 0, and text is hashed as in the classifiers.

    Parameters
    ----------
    n_components
        The number of features to make, an even one. The error falls with its square root.
    gamma
        By default 1 / d, for the d features of the first event.
    seed
        With a feature's name, it decides that feature's frequencies.

    Examples
    --------
    >>> from unflip import RandomFourierFeatures
    >>> features = RandomFourierFeatures(n_components=4096, gamma=0.5)
    >>> a, b = features.transform_one({"u": 1, "v": 0}), features.transform_one({"u": 0, "v": 1})
    >>> print(f"{sum(a[i] * b[i] for i in a):.1f}")  # exp(-1) is 0.37
    0.4
    """

    def __init__(
        self, n_components: int = COMPONENTS, gamma: float | None = None, seed: int = 0
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.seed = seed
        most = Frequencies.MOST_COMPONENTS
        if whole_number("n_components", n_components) not in range(2, most + 1, 2):
            raise ValueError(f"n_components must be even, from 2 to {most}, not {n_components}.")
        self._gamma = None if gamma is None else positive_number("gamma", gamma)
        self._frequencies = Frequencies(n_components, whole_number("seed", seed))
        self._encoder = Encoder()

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """The features `rff_0`, `rff_1` and so on."""
        [row] = self._map(self._encoder.encode_one(x, learn=True))
        return {f"rff_{i}": value for i, value in enumerate(row.tolist())}

    def transform_many(self, X: Any) -> Any:
        """`transform_one` for each row, as a frame of X's kind, or else as an array."""
        rows = self._map(self._encoder.encode_frame(X, learn=True))
        return frame_like(X, rows, [f"rff_{i}" for i in range(self.n_components)])

    def _map(self, batch: Batch) -> Floats:
        if self._gamma is None and batch.rows and len(batch.keys):
            self._gamma = 1 / max(batch.dense.shape[1] + int(batch.starts[1]), 1)
        learn, known = np.zeros(batch.rows, np.bool_), np.ones(len(batch.keys), np.bool_)
        return self._frequencies.map(unscaled(batch), self._gamma or 1, known, learn)
