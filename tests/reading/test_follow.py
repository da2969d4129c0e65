"""Following a file that is still being written."""

import shutil
from contextlib import closing

import pytest

from unflip_connectors.files.options import FileOptions
from unflip_connectors.opening import SourceSpec


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.csv"


def following(path):
    return closing(SourceSpec((str(path),), FileOptions(follow=True)).open())


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def drained(source):
    rows = []
    while len((block := source.read(100)).records):
        rows += map(block.raw, range(len(block.records)))
    return rows


def test_a_half_written_line_waits_for_its_end(log):
    log.touch()
    with following(log) as source:
        for text, rows in [
            ("x,no", []),
            ("te\n1,a\n2", ["1,a"]),
            ('5,"b\n', []),
            ('c"\n', ['25,"b\nc"']),
        ]:
            append(log, text)
            assert drained(source) == rows


def test_a_rotated_file_is_finished_before_its_successor(log):
    log.write_text("x,label\n1,0\n")
    with following(log) as source:
        assert drained(source) == ["1,0"]
        append(log.rename(log.with_suffix(".csv.1")), "2,0\n")
        assert drained(source) == ["2,0"]
        append(log.with_suffix(".csv.1"), "3,0")
        log.write_text("label,x\n1,4\n")
        assert drained(source) == ["3,0", "1,4"]


@pytest.mark.parametrize("rows", [["9,1"], ["7,1", "8,1", "9,1"]], ids=["shorter", "refilled"])
def test_a_truncated_file_is_read_from_the_top(log, rows):
    log.write_text("x,label\n1,0\n2,0\n")
    with following(log) as source:
        drained(source)
        append(log, "3,0\n")
        shutil.copy(log, log.with_suffix(".csv.1"))
        log.write_text("\n".join(["x,label", *rows, ""]))
        assert drained(source) == ["3,0", *rows]


def test_truncation_is_noticed_in_any_encoding(log):
    log.write_text("x,label\n1,0\n2,0\n", "utf-16")
    with following(log) as source:
        drained(source)
        log.write_text("x,label\n3,1\n", "utf-16")
        assert drained(source) == ["3,1"]


def test_a_stray_quote_does_not_hold_up_the_rest_for_ever(log):
    log.write_text('x,label\n1,0\n"2,0\n' + "3,1\n" * 1001)
    with following(log) as source:
        assert len(drained(source)) == 1003


def test_a_rotation_while_stopped_loses_nothing(log):
    log.write_text("x,label\n1,0\n")
    with following(log) as source:
        drained(source)
        position = source.position()
    append(log.rename(log.with_name("events-monday.csv")), "2,0\n")
    log.write_text("x,label\n3,1\n")
    with following(log) as source:
        source.seek(position)
        assert drained(source) == ["2,0", "3,1"]
