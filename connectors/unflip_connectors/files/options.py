"""What a user can say about how files are read."""

import logging
from dataclasses import dataclass

log = logging.getLogger("unflip")

# Formats with one record to a line and no header, by module: see formats.LineFormat.
LINE_FORMATS = {"libsvm": "libsvm", "vw": "vowpal"}
FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "arff", *LINE_FORMATS)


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
    id: str = "id"  # names the id where a format does not
    no_header: bool = False
    columns: tuple[str, ...] = ()  # of a table that has no header
    member: str | None = None  # a pattern for the files of a folder or archive, or a sheet's name
    keeps_envelopes: bool = False  # of Kafka Connect and Debezium, in JSON
    quote: str | None = None  # empty if cells are never quoted
    escape: str | None = None  # empty if nothing is escaped

    @property
    def has_header(self) -> bool:
        return not (self.no_header or self.columns)

    def warn_if_unused(self, name: str) -> None:
        """For a file that names its own fields. The options also serve a job's other files."""
        if not self.has_header:
            log.warning("%s names its own fields: --no-header and --columns are not used.", name)

    def column_names(self, width: int) -> list[str]:
        """For a table without a header: as given, else 1, 2, 3 and so on, and the label last."""
        names = list(self.columns) or [str(number) for number in range(1, width + 1)]
        return names if self.columns or self.label in names else [*names[:-1], self.label]
