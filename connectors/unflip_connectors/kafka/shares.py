"""Deals a backlog out to workers."""

from math import ceil

from unflip_connectors.kafka.client import Offsets

_SLACK = 0.125  # how far a share may miss its size so as not to cut a partition


def deal(backlog: Offsets, shards: int, size: int) -> list[Offsets]:
    """Up to `shards` shares of about `size` offsets, each as a count by partition.

    Together they never pass `shards * size`, which may be all that is left before a limit.
    Both ends of a cut waste part of a fetch. So a share has as few partitions as will fill it,
    and takes one that another share has only when no other is left.

    >>> deal({0: 110, 1: 100, 2: 100, 3: 90}, shards=2, size=1000)
    [{0: 110, 1: 100}, {2: 100, 3: 90}]
    >>> deal({0: 5000}, shards=2, size=1000)
    [{0: 1000}, {0: 1000}]
    """
    left, budget = dict(backlog), shards * size
    shares: list[Offsets] = []
    while left and budget and len(shares) < shards:
        even_size = ceil(min(sum(left.values()), budget) / (shards - len(shares)))
        order = sorted(left, key=lambda key: (left[key] < backlog[key], -left[key]))
        share = _fill({partition: left[partition] for partition in order}, even_size, budget)
        left = {key: rest for key in left if (rest := left[key] - share.get(key, 0))}
        budget -= sum(share.values())
        shares.append(share)
    return shares


def _fill(backlog: Offsets, size: int, most: int) -> Offsets:
    share = {}
    room, slack = size, min(int(size * _SLACK), most - size)
    for partition, count in backlog.items():
        if count <= room + slack:
            share[partition] = count
        elif room > slack:
            share[partition] = room
        room -= share.get(partition, 0)
    return share
