"""Streaming NMLD as a River multi-label classifier."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from river import base

from unflip.features.batch import Batch
from unflip.features.frames import SparseMatrix, as_frame, frame_like
from unflip.learners.arguments import CopiedOnLoad, encoder_for, require_count
from unflip.learners.nmld.learner import StreamingLearner, TagScores
from unflip.learners.nmld.objective import Groups, Terms
from unflip.schema import Schema
from unflip.targets.tags import TagVocabulary


class MiniBatchNMLD(CopiedOnLoad, base.MultiLabelClassifier):
    """Streaming multi-label classifier for labels that are missing, extra or garbled.

    It gathers events into mini-batches, separates the noise from each one's labels, and updates a
    sparse linear model. Features need no scaling, and features and labels may first appear at any
    time. Predictions are of the true labels, not of the noisy ones.

    Parameters
    ----------
    batch_size
        The most events in a mini-batch. Early ones are smaller, from a single event upwards.
    half_life
        After this many events, an event counts for half. None forgets nothing. Mini-batches
        are then at most a quarter of it.
    narrow_limit
        Up to this many features, the model keeps a features × features matrix and stays close to
        the batch solution. Beyond it, time and memory follow the non-zeros.
    lasso, ridge, frobenius, sparse, grouped, groups, kernel, nuclear, atoms, bandwidth
        The terms of the objective, as in `NMLD`.
    schema
        How whole events are read, with their labels and id. `unflip.load` gives it.

    Examples
    --------
    >>> from river import datasets
    >>> model = MiniBatchNMLD()
    >>> right = []
    >>> for x, y in datasets.Yeast():
    ...     predicted = model.predict_one(x)
    ...     right += [predicted.get(label, False) == y[label] for label in y]
    ...     model.learn_one(x, y)
    >>> print(f"{sum(right) / len(right):.2f}")
    0.77

    References
    ----------
    Towards Robust Multi-Label Learning against Dirty Label Noise, IJCAI 2024.
    """

    _LEARNER, _READS_VECTORS = StreamingLearner, False

    def __init__(
        self,
        batch_size: int = 1024,
        half_life: float | None = None,
        narrow_limit: int = 2048,
        lasso: float = Terms.lasso,
        ridge: float = Terms.ridge,
        frobenius: float = Terms.frobenius,
        sparse: float = Terms.sparse,
        grouped: float = Terms.grouped,
        groups: Groups = Terms.groups,
        kernel: float = Terms.kernel,
        nuclear: float = Terms.nuclear,
        atoms: int = Terms.atoms,
        bandwidth: float = Terms.bandwidth,
        schema: Schema | None = None,
    ) -> None:
        require_count("batch_size", batch_size)
        require_count("narrow_limit", narrow_limit, least=0)
        if half_life is not None and not (
            isinstance(half_life, Real) and 1 <= half_life < math.inf
        ):
            raise ValueError(f"half_life is {half_life!r}: give 1 or more events, or None.")
        self.batch_size = batch_size
        self.half_life = half_life
        self.narrow_limit = narrow_limit
        self.lasso = lasso
        self.ridge = ridge
        self.frobenius = frobenius
        self.sparse = sparse
        self.grouped = grouped
        self.groups = groups
        self.kernel = kernel
        self.nuclear = nuclear
        self.atoms = atoms
        self.bandwidth = bandwidth
        self.schema = schema
        self.encoder = encoder_for(schema, None, reads_vectors=self._READS_VECTORS)
        self.tags = TagVocabulary(fold_case=bool(schema and schema.roles.label))
        self.learner = self._LEARNER(Terms.of(self), batch_size, half_life, narrow_limit)
        self.keys: dict[str, Hashable] = {}  # by name, each label as the caller gave it

    @property
    def labels(self) -> list[Hashable]:
        """The labels met so far, in the order of the columns that the `_many` methods return."""
        return [self.keys.get(name, name) for name in self.tags.names]

    def learn_one(self, x: Mapping[Any, Any], y: Mapping[Any, Any] | Iterable[Any]) -> None:
        """`y` lists the labels present, or maps labels to booleans or to numbers around ±1."""
        with self._admitting_labels(y):
            tags = self.tags.encode_one(y)
            batch = self._encode_one(x, learn=True)
        self.learner.learn(batch, tags)

    def learn_many(self, X: Any, Y: Any) -> None:
        """The same as `learn_one` on each row. `Y` has a column per label, or a `y` per row."""
        rows = _count_rows("X", X), _count_rows("Y", Y)
        if rows[0] != rows[1]:
            raise ValueError(f"X has {rows[0]} rows and Y has {rows[1]}: give the same in both.")
        if isinstance(Y, SparseMatrix):
            Y = Y.tocsr().toarray()
        columns = _label_columns(Y)
        with self._admitting_labels(columns or _labels_in_sets(Y)):
            # Once the columns are known, the rows need not be searched for new labels.
            self.tags.encode_one(columns)
            tags = self.tags.encode_frame(Y)
            batch = self.encoder.encode_frame(X, learn=True)
        self.learner.learn(batch, tags)

    def predict_proba_one(
        self, x: Mapping[Any, Any], **kwargs: Any
    ) -> dict[Hashable, dict[bool, float]]:
        chances = self._score(self._encode_one(x, learn=False)).scores[0].tolist()
        return {
            label: {False: 1 - chance, True: chance}
            for label, chance in zip(self.labels, chances, strict=True)
        }

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Hashable, bool]:
        predicted = self._score(self._encode_one(x, learn=False)).predicted[0].tolist()
        return dict(zip(self.labels, predicted, strict=True))

    def predict_proba_many(self, X: Any) -> Any:
        """The chance of each label, as a frame of X's kind, or else as an array."""
        return frame_like(
            X, self._score(self.encoder.encode_frame(X, learn=False)).scores, self.labels
        )

    def predict_many(self, X: Any) -> Any:
        """Whether each label is present, as a frame of X's kind, or else as an array."""
        scored = self._score(self.encoder.encode_frame(X, learn=False))
        return frame_like(X, scored.predicted, self.labels)

    @contextmanager
    def _admitting_labels(self, keys: Iterable[Hashable]) -> Iterator[None]:
        """Remember the caller's keys for the new labels, or forget them if the call is refused."""
        known, places = len(self.tags.names), self.tags.places
        try:
            yield
        except ValueError:
            self.tags.restore({"names": self.tags.names[:known], "places": places})
            raise
        if new := set(self.tags.names[known:]):
            keys = range(self.tags.places) or keys
            self.keys.update({str(key): key for key in keys if str(key) in new})

    def _encode_one(self, x: Mapping[Any, Any], *, learn: bool) -> Batch:
        row = self.encoder.row  # its memory is used again, and the learner's scaling copies it
        return row.batch if row.fill(x) else self.encoder.encode_one(x, learn=learn)

    def _score(self, batch: Batch) -> TagScores:
        return self.learner.score(batch, len(self.tags.names))


def _count_rows(name: str, table: Any) -> int:
    try:
        return table.tocsr().shape[0] if isinstance(table, SparseMatrix) else len(table)
    except (TypeError, IndexError):
        raise ValueError(f"{name} must have rows, and {type(table).__name__} has none.") from None


def _label_columns(Y: Any) -> list[Hashable]:
    """The labels of a frame or a matrix. A sequence of label sets has no columns."""
    if (frame := as_frame(Y)) is not None:
        return list(frame.columns)
    return list(range(Y.shape[1])) if isinstance(Y, np.ndarray) and Y.ndim == 2 else []


def _labels_in_sets(Y: Any) -> Iterator[Hashable]:
    import pyarrow as pa

    for y in Y.to_pylist() if isinstance(Y, pa.Array | pa.ChunkedArray) else Y:
        yield from y
