"""What a user can say about how files are read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """Whatever is None is found from the file."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    label: str = "label"  # marks the header row, and names the label where a format does not
    not_numbers: tuple[str, ...] = ()  # columns whose commas and points say nothing about decimals
    follow: bool = False
