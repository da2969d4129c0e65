"""Following a file that is still being written."""

import gzip
import json
import os
import random
import shutil
from itertools import count

import pytest

from tests.reading.contents import contents, opened
from unflip_records.errors import InputError


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("unflip_connectors.files.following.WAIT_SECONDS", 0)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.csv"


def following(path):
    return opened(path, follow=True)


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


def test_a_first_start_says_that_it_leaves_rotated_files_unread(log, caplog):
    log.with_suffix(".csv.1").write_text("x,label\n1,0\n")
    log.write_text("x,label\n2,0\n")
    with following(log) as source:
        assert drained(source) == ["2,0"]
    assert caplog.text.count("events.csv.1 and older files") == 1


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


def stopped_after(log, rows):
    with following(log) as source:
        assert drained(source) == rows
        return json.loads(json.dumps(source.position()))


def resumed(log, position):
    """The rows that a resume reads, and the gaps that it counts."""
    with following(log) as source:
        source.seek(position)
        return drained(source), source.status().gaps


def numbered(log, number):
    return log.with_name(f"{log.name}.{number}")


def compress(path):
    """As Python's log handlers do it, without keeping the file's time."""
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


class Rotator:
    """logrotate's ways, and those of log4j and of Python's handlers."""

    def __init__(self, log, naming, *, copies, compresses):
        self.log, self.naming, self.copies, self.compresses = log, naming, copies, compresses
        self.turns, self.last = 0, None

    def rotate(self):
        log, self.turns = self.log, self.turns + 1
        if self.last and self.compresses:
            compress(self.last)
        if self.naming == "down":
            for number in range(self.turns, 0, -1):
                for ending in ("", ".gz"):
                    if (old := numbered(log, f"{number}{ending}")).exists():
                        old.rename(numbered(log, f"{number + 1}{ending}"))
        self.last = {
            "down": numbered(log, 1),
            "up": log.with_name(f"events-{self.turns}.csv"),
            "dated": log.with_name(f"events.csv-2026{self.turns:04}"),
        }[self.naming]
        if self.copies:
            shutil.copy(log, self.last)
            os.truncate(log, 0)
        else:
            log.rename(self.last)


@pytest.mark.parametrize("compresses", [False, True], ids=["plain", "compressed"])
@pytest.mark.parametrize("copies", [False, True], ids=["renamed", "copied"])
@pytest.mark.parametrize("naming", ["down", "up", "dated"])
def test_any_mix_of_rotations_and_stops_gives_each_row_once_in_order(
    tmp_path, naming, copies, compresses
):
    for seed in range(6):
        (tmp_path / str(seed)).mkdir()
        log, chance, ids = tmp_path / str(seed) / "events.csv", random.Random(seed), count()
        rotator = Rotator(log, naming, copies=copies, compresses=compresses)
        log.write_text("x,label\n-1,0\n")
        rotator.rotate()  # before the first start, so it is not read
        append(log, "x,label\n")
        written, rows = [f"{next(ids)},1"], []
        append(log, written[0] + "\n")
        with following(log) as source:
            position = source.position()
        for _ in range(5):
            with following(log) as source:
                for step in chance.choices(["write", "rotate", "read"], k=7):
                    if step == "write":
                        new = [f"{next(ids)},1" for _ in range(chance.randint(1, 4))]
                        is_new = not (log.exists() and log.stat().st_size)
                        header = ["x,label"] * (is_new and chance.random() < 0.5)
                        append(log, "\n".join([*header, *new, ""]))
                        written += new
                    elif step == "rotate":
                        log.touch()
                        rotator.rotate()
                    else:
                        if position:
                            source.seek(position)
                        position, block = None, source.read(chance.randint(1, 5))
                        rows += map(block.raw, range(block.size))
                position = position or json.loads(json.dumps(source.position()))
        rest, gaps = resumed(log, position)
        assert (rows + rest, gaps) == (written, 0), seed


def test_a_truncated_table_goes_on_without_a_header(log, caplog):
    log.write_text("x;label\n1,5;0\n")
    with following(log) as source:
        drained(source)
        log.write_text("")
        assert drained(source) == []
        position = source.position()
    assert "Events may be lost" in caplog.text
    append(log, "2,5;1\n")
    with following(log) as source:
        source.seek(position)
        assert contents(source.read(9).records) == [[("x", 2.5), ("label", 1)]]
        assert source.status().gaps == 1


def test_a_writer_that_keeps_its_offset_leaves_a_hole_that_is_passed(log):
    with log.open("w", buffering=1) as writer, following(log) as source:
        writer.write("x,label\n1,0\n")
        drained(source)
        shutil.copy(log, numbered(log, 1))
        os.truncate(log, 0)
        writer.write("2,1\n")
        assert drained(source) == ["2,1"]


def test_a_resume_between_the_rename_and_the_new_file_waits(log):
    log.write_text("x,label\n1,0\n")
    position = stopped_after(log, ["1,0"])
    append(log.rename(numbered(log, 1)), "2,0\n3")
    with following(log) as source:
        source.seek(position)
        assert drained(source) == ["2,0"]
        append(numbered(log, 1), ",0\n")
        log.write_text("x,label\n4,1\n")
        assert drained(source) == ["3,0", "4,1"]


def test_a_name_that_never_was_a_file_is_refused(log):
    with following(log) as source, pytest.raises(InputError, match="no such file"):
        source.read(1)


def test_a_slow_writer_may_add_to_the_file_before(log):
    log.write_text("x,label\n1,0\n")
    with following(log) as source:
        drained(source)
        log.rename(numbered(log, 1))
        log.write_text("x,label\n2,1\n")
        assert drained(source) == ["2,1"]
        append(numbered(log, 1), "3,0\n")
        assert drained(source) == ["3,0"]
        position = source.position()
    append(numbered(log, 1), "4,0\n")
    assert resumed(log, position) == (["4,0"], 0)


@pytest.mark.parametrize(
    ("harm", "number", "rows"),
    [
        ("deleted", 3, ["3,0", "4,0", "5,1"]),
        ("deleted", 2, ["2,0", "4,0", "5,1"]),
        ("damaged", 2, ["2,0", "4,0", "5,1"]),
    ],
)
def test_a_file_that_cannot_be_had_is_said_and_counted(log, caplog, harm, number, rows):
    log.write_text("x,label\n1,0\n")
    position = stopped_after(log, ["1,0"])
    append(log.rename(numbered(log, 3)), "2,0\n")
    for path, row in [(numbered(log, 2), "3,0"), (numbered(log, 1), "4,0"), (log, "5,1")]:
        path.write_text(f"x,label\n{row}\n")
    numbered(log, number).unlink()
    if harm == "damaged":
        numbered(log, "2.gz").write_bytes(gzip.compress(b"x,label\n3,0\n")[:11])
    assert resumed(log, position) == (rows, 1)
    assert "Events may be lost" in caplog.text


def test_files_that_only_share_the_start_of_the_name_are_not_read(log):
    log.write_text("x,label\n1,0\n")
    position = stopped_after(log, ["1,0"])
    log.rename(numbered(log, 1))
    for name in ("events-labels.csv", "events2.csv", "events-2.csv", "events.csv.lock"):
        log.with_name(name).write_text(f"x,label\n{name},0\n")
    log.write_text("x,label\n2,1\n")
    assert resumed(log, position) == (["2,1"], 0)


def test_a_position_of_the_first_release_follows_two_rotations(log):
    numbered(log, 3).write_text("x,label\n0,0\n")
    log.write_text("x,label\n1,0\n")
    position = stopped_after(log, ["1,0"])
    del position["rotation"]
    append(log.rename(numbered(log, 2)), "2,0\n")
    numbered(log, 1).write_text("x,label\n3,0\n")
    log.write_text("x,label\n4,1\n")
    assert resumed(log, position) == (["2,0", "3,0", "4,1"], 0)
