"""The steps on Q, P and E, which split the seen labels into cleaned labels and noise."""

from collections.abc import Callable

import numpy as np

from unflip.learners.nmld.kernel import KernelTerm, recruit_atoms
from unflip.learners.nmld.norms import NoiseNorms
from unflip.learners.nmld.settings import Settings
from unflip_records.arrays import Floats

_HALVINGS = 8


class Cleaning:
    """The variables of the objective other than W, for one matrix of seen labels."""

    def __init__(self, settings: Settings, seen: Floats, atoms: Floats) -> None:
        self.seen = seen
        self.noise = np.zeros_like(seen)
        self.atoms = atoms
        self._norms = NoiseNorms.scaled(settings, seen.shape)
        self._kernel = KernelTerm.scaled(settings, seen) if settings.kernel else None
        if self._kernel:
            self.atoms = recruit_atoms(atoms, seen, settings.atoms)
            self._codes = self._kernel.first_codes(seen, self.atoms)

    @property
    def cleaned(self) -> Floats:
        return self.seen - self.noise

    def objective(self, fitted: Floats) -> float:
        """The whole objective but for the penalties on W, whose scores are `fitted`."""
        rank_penalty = self._kernel.rank_penalty(self._codes) if self._kernel else 0.0
        return self._noise_objective(self.noise, fitted) + rank_penalty

    def run(self, fitted: Floats, rounds: int) -> None:
        """Step Q, P and E in turn. No step raises the objective."""
        if self._kernel is None:
            # The smooth part is then ½‖Ỹ − E − fitted‖², and one step reaches the minimum.
            self.noise = self._norms.prox(self.seen - fitted, 1.0)
            return
        for _ in range(rounds):
            self._step_atoms(self._kernel)
            self._codes = self._kernel.step_codes(self.cleaned, self.atoms, self._codes)
            self._step_noise(self._kernel, fitted)

    def _step_atoms(self, kernel: KernelTerm) -> None:
        cleaned = self.cleaned
        gradient = kernel.atoms_gradient(cleaned, self.atoms, self._codes)
        self.atoms = _descend(
            lambda atoms: kernel.misfit(cleaned, atoms, self._codes),
            lambda step: self.atoms - step * gradient,
            start=self.atoms,
            step=kernel.variance / kernel.weight * len(self.atoms) / len(cleaned),
        )

    def _step_noise(self, kernel: KernelTerm, fitted: Floats) -> None:
        cleaned = self.cleaned
        gradient = fitted - cleaned - kernel.labels_gradient(cleaned, self.atoms, self._codes)
        self.noise = _descend(
            lambda noise: self._noise_objective(noise, fitted),
            lambda step: self._norms.prox(self.noise - step * gradient, step),
            start=self.noise,
            step=1 / (1 + kernel.weight / kernel.variance),
        )

    def _noise_objective(self, noise: Floats, fitted: Floats) -> float:
        cleaned = self.seen - noise
        value = float(np.sum((cleaned - fitted) ** 2)) / 2 + self._norms.value(noise)
        if self._kernel:
            value += self._kernel.misfit(cleaned, self.atoms, self._codes)
        return value


def _descend(
    objective: Callable[[Floats], float],
    move: Callable[[float], Floats],
    start: Floats,
    step: float,
) -> Floats:
    """The first move that does not raise the objective, halving the step; or else `start`."""
    before = objective(start)
    for halvings in range(_HALVINGS):
        candidate = move(step / 2**halvings)
        if objective(candidate) <= before:
            return candidate
    return start
