"""The last step of the hashes of features and of ids. Checkpoints hold them, so it stays."""

import numpy as np

from unflip_records.jit import inlined

_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inlined
def finished(key: np.uint64) -> np.uint64:
    """Let each bit of `key` affect all bits of the result, by SplitMix64's finaliser."""
    key = (key ^ key >> np.uint64(30)) * _MIX_1
    key = (key ^ key >> np.uint64(27)) * _MIX_2
    return key ^ key >> np.uint64(31)
