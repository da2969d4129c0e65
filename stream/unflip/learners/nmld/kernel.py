"""The kernel low-rank term: each row of labels is near a mixture of a few typical rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from unflip.learners.nmld.norms import threshold_singular_values
from unflip.learners.nmld.settings import Settings
from unflip_records.arrays import Floats, Indices

_ONE_FLIP = 4.0  # the squared distance between two label sets that differ in one label


class KernelTerm(NamedTuple):
    """weight × (½‖φ(Y) − Pφ(Q)‖² + γ‖P‖_*), for labels Y, atoms Q and codes P."""

    weight: float
    variance: float  # σ² of the Gaussian kernel
    nuclear: float

    @classmethod
    def scaled(cls, settings: Settings, labels: Floats) -> Self:
        """The term for these labels. The factor σ² makes its pull on a label independent of σ."""
        squared_distance = max(2 * float(labels.var(axis=0).sum()), _ONE_FLIP)
        variance = settings.bandwidth**2 * squared_distance
        return cls(settings.kernel * variance, variance, settings.nuclear * math.sqrt(len(labels)))

    def similarity(self, rows: Floats, atoms: Floats) -> Floats:
        lengths = (rows**2).sum(axis=1)[:, None] + (atoms**2).sum(axis=1)
        squared_distances = np.maximum(lengths - 2 * rows @ atoms.T, 0.0)
        similarity: Floats = np.exp(squared_distances / (-2 * self.variance))
        return similarity

    def misfit(self, labels: Floats, atoms: Floats, codes: Floats) -> float:
        """The smooth part, which the gradients below belong to."""
        cross = np.vdot(self.similarity(labels, atoms), codes)
        square = np.vdot(codes @ self.similarity(atoms, atoms), codes)
        return self.weight * float(len(labels) / 2 - cross + square / 2)

    def rank_penalty(self, codes: Floats) -> float:
        return self.weight * self.nuclear * float(np.linalg.norm(codes, "nuc"))

    def labels_gradient(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        pull = codes * self.similarity(labels, atoms)
        gradient: Floats = pull.sum(axis=1)[:, None] * labels - pull @ atoms
        return self.weight / self.variance * gradient

    def atoms_gradient(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        pull = codes * self.similarity(labels, atoms)
        push = (codes.T @ codes) * self.similarity(atoms, atoms)
        own = (pull.sum(axis=0) - push.sum(axis=0))[:, None] * atoms
        gradient: Floats = own - pull.T @ labels + push @ atoms
        return self.weight / self.variance * gradient

    def codes_gradient(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        return self.weight * (
            codes @ self.similarity(atoms, atoms) - self.similarity(labels, atoms)
        )

    def first_codes(self, labels: Floats, atoms: Floats) -> Floats:
        """A start for P: least squares, damped because atoms may lie close together."""
        among_atoms = self.similarity(atoms, atoms) + 0.1 * np.eye(len(atoms))
        return self.similarity(labels, atoms) @ np.linalg.inv(among_atoms)

    def step_codes(self, labels: Floats, atoms: Floats, codes: Floats) -> Floats:
        """A proximal gradient step on P. The largest row sum bounds the Lipschitz constant."""
        step = 1 / float(self.similarity(atoms, atoms).sum(axis=1).max())
        moved = codes - step / self.weight * self.codes_gradient(labels, atoms, codes)
        return threshold_singular_values(moved, step * self.nuclear)


def recruit_atoms(atoms: Floats, labels: Floats, most: int) -> Floats:
    """`atoms`, topped up with the commonest label sets that are not yet among them."""
    if len(atoms) >= most:
        return atoms
    sets, counts = np.unique(labels > 0, axis=0, return_counts=True)
    taken = {atom.tobytes() for atom in atoms > 0}
    new = [row for row in sets[np.argsort(-counts, kind="stable")] if row.tobytes() not in taken]
    return np.vstack([atoms, *(np.where(row, 1.0, -1.0) for row in new[: most - len(atoms)])])


def merge_atoms(
    shared: int,
    parts: Sequence[Floats],
    columns: Sequence[Indices],
    evidence: Sequence[int],
    labels: int,
) -> Floats:
    """The mean of the first `shared` atoms, which all parts began with, then each part's own."""
    aligned = []
    for atoms, places in zip(parts, columns, strict=True):
        aligned.append(np.full((len(atoms), labels), -1.0))
        aligned[-1][:, places[: atoms.shape[1]]] = atoms
    mean = np.average([atoms[:shared] for atoms in aligned], axis=0, weights=evidence)
    return np.vstack([mean, *(atoms[shared:] for atoms in aligned)])
