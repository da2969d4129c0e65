"""How files are read."""

import codecs
import string
from dataclasses import dataclass

from unflip.options.declaring import either, option
from unflip_connectors.files.options import FORMATS, FileOptions

_TABS = ("\\t", "tab")


def _check_delimiter(delimiter: str) -> None:
    if delimiter not in _TABS and (len(delimiter.encode()) != 1 or delimiter in '" \r\n'):
        raise ValueError("give one ASCII character, but no quote or space.")


def _check_mark(mark: str) -> None:
    if mark != "none" and (len(mark) != 1 or mark not in string.punctuation or mark in ",;|"):
        raise ValueError("give none, or one punctuation mark that is no delimiter.")


def _check_encoding(name: str) -> None:
    try:
        codecs.decode(b"", name)
        "".encode(name)
    except (LookupError, TypeError):
        raise ValueError("no such text encoding.") from None


def _check_columns(names: tuple[str, ...]) -> None:
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("give each column a name of its own.")


@dataclass(frozen=True, kw_only=True)
class Files:
    """The options for files whose content does not settle how they are read."""

    TOPIC = "Reading files"

    format: str | None = option(
        None, "NAME", f"{either(FORMATS)}.", choices=FORMATS, shown="detected"
    )
    encoding: str | None = option(
        None,
        "NAME",
        "The text encoding, such as shift_jis.",
        check=_check_encoding,
        shown="detected",
    )
    delimiter: str | None = option(
        None,
        "CHAR",
        "The mark between the cells of a row.",
        check=_check_delimiter,
        shown="detected",
    )
    quote: str | None = option(
        None,
        "CHAR",
        "The mark around a cell that holds a delimiter, or none.",
        check=_check_mark,
        shown="detected",
    )
    escape: str | None = option(
        None,
        "CHAR",
        "The mark before a quote in a cell, or none.",
        check=_check_mark,
        shown="detected",
    )
    decimal: str | None = option(
        None, "CHAR", "The decimal mark: a point or a comma.", choices=(".", ","), shown="detected"
    )
    no_header: bool = option(
        False, None, "The table has no header. Its columns are 1, 2, 3..., and the label is last."
    )
    columns: tuple[str, ...] = option(
        (), "NAMES", "All the columns of a table that has no header.", check=_check_columns
    )
    member: str | None = option(
        None, "NAME", "The sheet to read, or the files of a folder or archive, as in '*.csv'."
    )
    follow: bool = option(
        False, None, "Wait at the end of a file for more, as tail -F does.", commands=("run",)
    )

    def for_connector(self) -> FileOptions:
        """These options as the file readers take them."""
        delimiter = "\t" if self.delimiter in _TABS else self.delimiter
        return FileOptions(
            self.format,
            self.encoding,
            delimiter,
            self.decimal,
            follow=self.follow,
            no_header=self.no_header,
            columns=self.columns,
            member=self.member,
            quote="" if self.quote == "none" else self.quote,
            escape="" if self.escape == "none" else self.escape,
        )
