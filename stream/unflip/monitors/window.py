"""What the monitors' windows of recent events have in common."""


def checked_window(events: int) -> int:
    if events < 1:
        raise ValueError(f"the window must hold at least 1 event, not {events}.")
    return events


def window_shares(added: list[int], window: int) -> list[int]:
    """How many of each worker's newest events enter the merged window.

    The workers ran side by side, so each has a share in proportion to the events it added.
    """
    total = max(sum(added), window)
    return [-(-events * window // total) for events in added]
