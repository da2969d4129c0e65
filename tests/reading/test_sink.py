"""A file or a pipe as a sink."""

import errno
import gzip
import os
from contextlib import closing

import pytest

from tests.logs import orders, write
from unflip_connectors.files.sink import EMPTY, FileSink
from unflip_records.errors import RunError


@pytest.mark.parametrize(("name", "unpack"), [("a.csv", bytes), ("a.csv.gz", gzip.decompress)])
def test_a_table_has_one_header_across_resumes(tmp_path, name, unpack):
    path, mark = write(tmp_path / name, "of another job\n"), EMPTY
    for header, row in [(b"a,b\n", b"1,2\n"), (b"b,a\n", b"3,4\n")]:
        with closing(FileSink(str(path), mark)) as sink:
            assert sink.header(header) == sink.header(header) == b"a,b\n"
            sink.write(row)
            mark = sink.sync()
            sink.write(b"after the checkpoint\n")
    FileSink(str(path), mark).close()
    assert unpack(path.read_bytes()) == b"a,b\n1,2\n3,4\n"


def test_a_closed_pipe_ends_a_command_quietly(cli):
    cli("replay", write("a.csv", orders()), "--save", "model")
    (reader, writer), stdout = os.pipe(), os.dup(1)
    os.close(reader)
    os.dup2(writer, 1)
    try:
        assert cli("predict", "model", "a.csv", status=141).err == ""
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        os.close(writer)


@pytest.mark.parametrize(("name", "unpack"), [("a", bytes), ("a.gz", gzip.decompress)])
def test_long_and_short_writes_keep_their_order_and_are_all_in_the_mark(tmp_path, name, unpack):
    writes = [b"%d\n" % number * size for number in range(9) for size in (1, 200_000, 90_000)]
    with closing(FileSink(str(tmp_path / name))) as sink:
        for lines in writes:
            sink.write(lines)
        mark = sink.sync()
        sink.write(writes[1])
    assert unpack((tmp_path / name).read_bytes()) == b"".join([*writes, writes[1]])
    assert unpack((tmp_path / name).read_bytes()[: mark[0]]) == b"".join(writes)


@pytest.mark.parametrize("then", [FileSink.sync, FileSink.close, lambda sink: sink.write(b"\n")])
def test_a_long_write_that_fails_is_an_error_of_the_next_call(tmp_path, monkeypatch, then):
    def fail_if_long(descriptor, data, write=os.write):
        if len(data) > 100_000:
            raise OSError(errno.ENOSPC, "No space left")
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", fail_if_long)
    sink = FileSink(str(tmp_path / "a"))
    sink.write(b"1\n" * 100_000)
    with pytest.raises(RunError, match="a: cannot be written: No space left"):
        then(sink)
    if then is not FileSink.close:
        sink.close()
    assert not (tmp_path / "a").read_bytes()
