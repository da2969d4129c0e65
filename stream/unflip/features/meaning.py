"""The meaning of each event's text as a vector, and which sentence encoder a model needs for it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from unflip.features.batch import NUMBER_SLOT, UNLISTED, Batch, Vectors, sources_of
from unflip.features.cell_loop import AS_WORDS, Readings
from unflip.features.hashes import field_key
from unflip.options.declaring import mention
from unflip.state import DeclaredState, Kept, State
from unflip_records.arrays import Hashes
from unflip_records.errors import InputError
from unflip_records.records import Records, starts_of

if TYPE_CHECKING:
    from unflip.features.sentences import SentenceEncoder

_LENGTH_AS_ENTRIES = 4.0  # so that a meaning weighs as much as sixteen words


class Meaning(DeclaredState):
    """A model's sentence encoder, which is opened at its first use, and must stay the same."""

    width: Kept[int] = 0
    _checksum: Kept[str | None] = None
    _folder: Kept[str | None] = None  # where it was, so that a relative name still finds it

    def __init__(self, name: str) -> None:
        self._name = name
        self._encoder: SentenceEncoder | None = None

    def load(self, *, may_download: bool = False) -> "SentenceEncoder":
        """A new model may download it. A stored one may not unless its user names it again."""
        if self._encoder:
            return self._encoder
        from unflip.features import sentences

        folder = sentences.folder_of(self._name, may_download=False)
        if not folder and self._folder and Path(self._folder).is_dir():
            folder = Path(self._folder)
        if not folder and (may_download or not self._checksum):
            folder = sentences.folder_of(self._name, may_download=True)
        if not folder:
            raise InputError(
                f"this model reads text with the encoder {self._name}, which is not here. Give "
                f"{mention('embed')} with its folder, or with its name to download it."
            )
        checksum = sentences.checksum_of(folder)
        if self._checksum not in (None, checksum):
            raise InputError(
                f"{self._name} is not the encoder that this model was made with: its checksum is "
                f"{checksum[:12]}, and not {self._checksum!s:.12}. Give {mention('embed')} that "
                "one, or start a new job."
            )
        encoder = sentences.encoder_in(folder)
        self._checksum, self._folder, self.width = checksum, str(folder), encoder.width
        self._encoder = encoder
        return encoder

    def of(self, texts: list[str]) -> Vectors:
        """A row for each text: of length 1, or zeros for an empty text."""
        return self.load().encode(texts)

    def features(self) -> tuple[Hashes, list[bytes], NDArray[np.void]]:
        """The keys, names and sources of the slots that `with_entries` fills."""
        names = [f"meaning={at}" for at in range(self.width)]
        keys = np.array([field_key(f"\0{name}") for name in names], np.uint64)
        sources = sources_of([UNLISTED] * self.width, NUMBER_SLOT)
        return keys, [name.encode() for name in names], sources

    def restore(self, state: State) -> None:
        super().restore(state)
        self._encoder = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_encoder": None}


def texts_of(records: Records, readings: Readings) -> list[str]:
    """Each row's texts as one. The longest comes last, since the encoder may cut the end off."""
    at = np.flatnonzero(readings.items["form"] == AS_WORDS)
    rows = np.searchsorted(readings.starts, at, side="right") - 1
    texts: list[list[str]] = [[] for _ in range(len(records))]
    for row, cell in zip(rows.tolist(), readings.items["cell"][at].tolist(), strict=True):
        texts[row].append(records.spelling(cell))
    return ["\n".join(sorted(own, key=lambda text: (len(text), text))) for own in texts]


def with_entries(batch: Batch, meanings: Vectors, first_slot: int) -> Batch:
    """The batch with its meanings as sparse entries, for a learner with no expert on vectors.

    They are not standardised, which would let them drown the other fields.
    """
    if not len(batch.keys):  # nothing has been learned, so there are no slots
        return batch
    rows, columns = np.nonzero(meanings)
    at, values = batch.starts[rows + 1], _LENGTH_AS_ENTRIES * meanings[rows, columns]
    return batch._replace(
        starts=batch.starts + starts_of(np.count_nonzero(meanings, axis=1)),
        slots=np.insert(batch.slots, at, first_slot + columns),
        values=np.insert(batch.values, at, values),
        measured=np.insert(batch.measured, at, False),
    )
