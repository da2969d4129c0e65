"""Where a new state begins on a topic."""

from unflip_connectors.kafka.client import Bounds, Consumer, Offsets
from unflip_connectors.kafka.settings import KafkaSettings
from unflip_connectors.kafka.topic import persist


def first_offsets(
    settings: KafkaSettings, consumer: Consumer, bounds: Bounds, timeout: float
) -> Offsets:
    """A partition with no message from the start time on begins at its end."""
    if (time := settings.start_time) is None:
        return bounds.ends if settings.start == "latest" else bounds.starts
    found = persist(lambda left: consumer.offsets_from(time, bounds.ends, left), timeout)
    return {key: min(found.get(key, end), end) for key, end in bounds.ends.items()}
