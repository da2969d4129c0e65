"""A file or a pipe as a sink."""

import gzip
import os
from contextlib import closing

import pytest

from tests.logs import orders, write
from unflip_connectors.files.sink import EMPTY, FileSink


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
