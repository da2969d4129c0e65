"""Archives, spreadsheets, binary tables and folders give the clean file's records, and resume."""

import gzip
import io
import json
import resource
import tarfile
import uuid
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import fastavro
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset, feather, orc, parquet

from tests.logs import as_csv, as_jsonl, orders, outcome, same, write
from tests.processes import unflip
from tests.reading.contents import blocks, contents, opened, read, rest_of
from unflip_records.errors import InputError

ROWS = orders(120)
CSV, TABLE = as_csv(ROWS).encode(), pa.Table.from_pylist(ROWS)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clean():
    return read(write("clean.csv", CSV))


def zipped(files: dict) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files: dict) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def written(writer, table=TABLE, **options) -> bytes:
    content = io.BytesIO()
    writer(table, content, **options)
    return content.getvalue()


def arrow_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=25)


def avro(table, file, codec="null"):
    kinds = {"int64": "long", "double": "double", "string": "string", "bool": "boolean"}
    fields = [{"name": it.name, "type": kinds[str(it.type)]} for it in table.schema]
    fastavro.writer(
        file, {"type": "record", "name": "r", "fields": fields}, table.to_pylist(), codec
    )


def sheet(rows, more="") -> str:
    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        kind = ' t="b"' * isinstance(value, bool)
        return f'<c r="{place}"{kind}><v>{value + 0}</v></c>'

    lines = (
        f'<row r="{n}">{"".join(cell(f"{chr(65 + at)}{n}", it) for at, it in enumerate(row))}</row>'
        for n, row in enumerate(rows, 1)
    )
    return f"<worksheet><sheetData>{''.join(lines)}{more}</sheetData></worksheet>"


def workbook(strings="", **sheets: str) -> bytes:
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(kind, targets):
        each = (
            f'<Relationship Id="{name}" Type="{office}/{kind}" Target="{target}"/>'
            for name, target in targets.items()
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    files = {
        "[Content_Types].xml": "<Types/>",
        "xl/sharedStrings.xml": f"<sst>{strings}</sst>",
        "_rels/.rels": links("officeDocument", {"book": "xl/workbook.xml"}),
        "xl/workbook.xml": f'<workbook xmlns:r="{office}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": links(
            "worksheet", {name: f"worksheets/{name}.xml" for name in sheets}
        ),
    }
    return zipped(files | {f"xl/worksheets/{name}.xml": xml for name, xml in sheets.items()})


def open_document(rows, more="") -> bytes:
    """An .ods file, padded with empty cells and rows as LibreOffice pads it."""

    def cell(value):
        if isinstance(value, str):
            text = f"<text:p>{escape(value)}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        if isinstance(value, bool):
            kind = f'"boolean" office:boolean-value="{str(value).lower()}"'
        else:
            kind = f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}/>"

    lines = (f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    table = "".join(lines) + more + repeated(1_040_000, 1024, "")
    files = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="Orders">{table}</table:table>',
    }
    return zipped(files)


def repeated(rows, columns, value='office:value-type="float" office:value="1"') -> str:
    cell = f'<table:table-cell table:number-columns-repeated="{columns}" {value}/>'
    return f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'


CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
HALVES = {"part-9.csv": as_csv(ROWS[:70]).encode(), "part-10.jsonl": as_jsonl(ROWS[70:]).encode()}
FRAME = pd.DataFrame(ROWS)
FORMS = {
    "a.zip": lambda: zipped({"a.csv": CSV, "README.txt": "About", "__MACOSX/._a.csv": "\0"}),
    "parts.zip": lambda: zipped(HALVES),
    "parts.tar.gz": lambda: tarred({f"./{name}": data for name, data in HALVES.items()}),
    "parquet.zip": lambda: zipped({"a.parquet": written(parquet.write_table)}),
    "a.csv.zst": lambda: b"".join(pa.compress(it, "zstd", True) for it in (CSV[:99], CSV[99:])),
    "a.csv.lz4": lambda: pa.compress(CSV, "lz4", True),
    "a.parquet.gz": lambda: gzip.compress(written(parquet.write_table)),
    "a.feather": lambda: written(feather.write_feather, chunksize=25),
    "old.feather": lambda: written(feather.write_feather, version=1),
    "a.arrows": lambda: written(arrow_stream),
    "a.orc": lambda: written(orc.write_table),
    "a.avro": lambda: written(avro),
    "snappy.avro": lambda: written(lambda table, file: avro(table, file, "snappy")),
    "zstandard.avro": lambda: written(lambda table, file: avro(table, file, "zstandard")),
    "a.xlsx": lambda: workbook(Orders=sheet(CELLS)),
    "a.ods": lambda: open_document(CELLS),
    "titled.xlsx": lambda: workbook(About=sheet([["Hi"]]), Orders=sheet([["Orders"], [], *CELLS])),
    **{
        f"{orient}.json": lambda orient=orient: FRAME.to_json(orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
    "remarks.json": lambda: '// Orders\n{"by":"Ann",' + FRAME.to_json()[1:],
    "indented.json": lambda: FRAME.to_json(indent=2),
    "named-index.json": lambda: FRAME.rename(index="row {}".format).to_json(),
    "columns.json.gz": lambda: gzip.compress(FRAME.to_json().encode()),
    "lists.json": lambda: json.dumps(FRAME.to_dict("list")),
    "rows.json": lambda: json.dumps(CELLS),
    "reply.json": lambda: json.dumps({"count": len(ROWS), "results": ROWS}),
    "strings.jsonl": lambda: as_jsonl(map(json.dumps, ROWS)),
}


@pytest.mark.filterwarnings("ignore:Feather V1")
@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_records_from_any_position_and_in_ranges(clean, name):
    assert read(write(name, FORMS[name]())) == clean
    rows, position = [], None
    while len(rows) < len(clean):
        with opened(name) as source:
            if position:
                source.seek(position)
            block = source.read(35)
        rows += contents(block.records)
        position = json.loads(json.dumps(block.position))
    assert rows == clean
    with opened(name) as driver, opened(name) as worker:
        ranges, shares = driver.split(9, 45), []
        for start, stop, _ in reversed(ranges):
            worker.seek(start, stop)
            shares.insert(0, rest_of(worker))
    assert shares == [clean[:45], clean[45:90], clean[90:]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.zip", zipped({"train.csv": CSV, "test.csv": CSV}), "different purposes.*--member"),
        ("a.zip", zipped({"README.md": "About"}), "no data file"),
        ("a.zip", zipped({"a.zip": zipped({"a.csv": CSV})}), "nested"),
        ("a.zip", zipped({"a.csv": CSV})[:-60], "cannot be read"),
        ("a.zst", pa.compress(CSV, "zstd", True)[:-60], "cannot be read to its end"),
        ("a.xlsx", workbook(May=sheet(CELLS), June=sheet(CELLS)), "'May', 'June'.*--member"),
        ("a.feather", written(feather.write_feather)[:-60], "damaged"),
        ("a.json", FRAME.to_json(orient="values"), "orient='values'.*--no-header"),
        ("a.json", f"{FRAME.to_json()}\n" * 2, "a whole table on each line"),
    ],
    ids=range(9),
)
def test_what_is_ambiguous_or_damaged_says_so(name, content, words):
    with pytest.raises(InputError, match=words):
        read(write(name, content))


def test_member_names_a_file_or_a_sheet(clean):
    write("a.zip", zipped({"x/train.csv": CSV, "x/test.csv": "a,label\n1,0\n"}))
    write("a.xlsx", workbook(May=sheet(CELLS[:9]), June=sheet(CELLS)))
    assert read("a.zip", member="train.csv") == read("a.xlsx", member="June") == clean


@pytest.mark.parametrize("name", ["a.zip", "a.xlsx", "a.feather", "columns.json"])
def test_what_cannot_grow_cannot_be_followed(name):
    with (
        pytest.raises(InputError, match="--follow"),
        opened(write(name, FORMS[name]()), follow=True) as it,
    ):
        it.read(1)
        it.read(1)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_mulans_labels_are_found_within_an_archive(pack):
    arff = b"@relation r\n@attribute red {0,1}\n@attribute x real\n@data\n1,2\n"
    files = {"./d/a-train.arff": arff, "./d/a.xml": b'<labels><label name="red"/></labels>'}
    assert read(write("a.archive", pack(files))) == [[("x", 2), ("label[]", "red")]]


def test_a_dump_of_a_topic_loses_its_envelopes(clean):
    wrapped = [{"schema": {"type": "struct"}, "payload": row} for row in ROWS]
    assert read(write("a.jsonl", wrapped)) == clean


def test_a_lone_event_with_nested_fields_is_no_table():
    event = {"user": {"a": 1, "b": 2}, "item": {"a": 3, "b": 4}, "label": {"a": 1, "b": 0}}
    assert len(read(write("a.json", [event]))) == 1


def by_id(rows):
    return sorted(map(dict, rows), key=lambda row: row["id"])


@pytest.mark.parametrize("format", ["parquet", "csv", "feather"])
def test_partition_columns_come_from_the_folders(clean, format):
    partitions = {"partitioning": ["city", "member"], "partitioning_flavor": "hive"}
    dataset.write_dataset(TABLE, "orders", format=format, **partitions)
    write("orders/_SUCCESS", "")
    write("orders/.part-0.crc", b"\1\2")
    files = sorted(Path("orders").glob("*/*/part*"))
    assert by_id(read("orders")) == by_id(read(*files)) == by_id(clean)


def test_a_resume_reads_the_new_parts_of_a_folder_wherever_they_sort(cli):
    def add(day, rows):
        Path(f"log/day={day}").mkdir(parents=True)
        write(f"log/day={day}/topic+0+0000.json", rows)
        return cli.json("run", "log", "--state", "state", "--listen", "off")["learned"]

    assert [add(5, ROWS[:40]), add(1, ROWS[40:50]), add(9, ROWS[50:])] == [40, 50, 120]


def twins(writer):
    """Two tables of one shape and size, which differ only in their last rows."""
    ids = pa.array(range(30_000))
    labels = ([0, 1] * 15_000, [0, 1] * 14_000 + [1, 0] * 1000)
    return [writer(pa.table({"id": ids, "label": it})) for it in labels]


TWINS = {
    "a.parquet": lambda it: written(parquet.write_table, it, compression="none"),
    "a.parquet.gz": lambda it: gzip.compress(written(parquet.write_table, it, compression="none")),
    "a.zip": lambda it: zipped({"a.parquet": written(parquet.write_table, it, compression="none")}),
    "a.feather": lambda it: written(feather.write_feather, it, compression="uncompressed"),
    "a.arrows": lambda it: written(arrow_stream, it),
    "a.orc": lambda it: written(orc.write_table, it),
    "a.avro": lambda it: written(avro, it),
    "a.csv": lambda it: as_csv(it.to_pylist()),
    "a.json": lambda it: json.dumps(it.to_pydict()),
}


def end_of(*paths):
    with opened(*paths) as source:
        return json.loads(json.dumps([block.position for block in blocks(source, 8192)][-1]))


@pytest.mark.parametrize("name", TWINS)
def test_another_file_of_the_same_shape_is_not_taken_for_the_one_that_was_read(name):
    first, second = twins(TWINS[name])
    position = end_of(write(name, first))
    with opened(write(name, first)) as source:
        source.seek(position)
        assert rest_of(source) == []
    with opened(write(name, second)) as source, pytest.raises(InputError, match="not the file"):
        source.seek(position)


@pytest.mark.parametrize("paths", [["log"], ["log/1.parquet", "log/2.csv"]])
def test_an_earlier_part_that_was_rewritten_is_not_passed_over(paths):
    first, second = twins(TWINS["a.parquet"])
    Path("log").mkdir()
    write("log/1.parquet", first)
    write("log/2.csv", CSV)
    position = end_of(*paths)
    write("log/1.parquet", second)
    with opened(*paths) as source, pytest.raises(InputError, match=r"1\.parquet is not the file"):
        source.seek(position)


def vectors(rows, length, empty=0):
    offsets = np.maximum(np.arange(-empty, rows + 1), 0) * length
    return pa.ListArray.from_arrays(offsets, np.ones(rows * length, np.float32))


def avro_vectors(table, file):
    field = {"name": "x", "type": {"type": "array", "items": "float"}}
    schema = {"type": "record", "name": "r", "fields": [field]}
    fastavro.writer(file, schema, table.to_pylist(), sync_interval=1 << 30)


LARGE_ROWS = {
    "vectors": (parquet.write_table, lambda: vectors(1000, 3072)),
    "vectors at the end": (parquet.write_table, lambda: vectors(1000, 3072, empty=7000)),
    "one long text": (parquet.write_table, lambda: pa.array(["a" * 30_000] * 1000)),
    "feather": (feather.write_feather, lambda: vectors(1000, 3072)),
    "category": (feather.write_feather, lambda: pa.array(["a" * 30_000] * 999).dictionary_encode()),
    "views": (feather.write_feather, lambda: pa.array(["a" * 30_000] * 999, pa.string_view())),
    "avro": (avro_vectors, lambda: vectors(350, 3072)),
}


@pytest.mark.parametrize("kind", LARGE_ROWS)
def test_a_batch_of_large_rows_has_few_of_them(kind):
    writer, column = LARGE_ROWS[kind]
    table, rows = pa.table({"x": column()}), []
    with opened(write("a.table", written(writer, table))) as source:
        for block in blocks(source, 8192):
            assert len(block.records.cells.field) < 1.01 * 2**20
            assert len(block.records.cells.text) < 1.01 * 2**23
            assert block.size == len(block.places["row"]) and not block.records.problems
            rows += block.places["row"].tolist()
    assert rows == list(range(1, len(table) + 1))


def test_a_giant_row_is_rejected_and_its_neighbours_are_read():
    lists = pa.ListArray.from_arrays([0, 1, 5_000_001, 5_000_002], np.ones(5_000_002, np.int8))
    first, giant, last = read(
        write("a.parquet", written(parquet.write_table, pa.table({"x": lists})))
    )
    assert first == last == [("x[]", 1)] and giant.reason == "too_large"


def test_a_table_with_a_log_of_changes_is_not_read_as_its_files():
    Path("t/_delta_log").mkdir(parents=True)
    with pytest.raises(InputError, match="Delta Lake"):
        read("t")


def test_uuids_are_read_as_people_write_them():
    ids = [uuid.UUID(int=7**45 + n) for n in range(3)]
    packed = pa.array([ids[0].bytes, None, ids[2].bytes], pa.binary(16))
    parquet.write_table(pa.table({"a": packed.cast(pa.uuid()), "b": packed}), "a.parquet")
    assert read("a.parquet") == [[("a", it), ("b", it)] for it in (str(ids[0]), "", str(ids[2]))]


def test_a_pandas_category_of_integers_is_declared():
    FRAME.astype({"id": "category"}).to_parquet("a.parquet")
    with opened("a.parquet") as source:
        assert source.read(9).records.declared == {"id": "category"}


def test_a_folder_is_learned_like_its_table(cli):
    Path("parts").mkdir()
    for name, content in HALVES.items():
        write(f"parts/{name}", content)
    assert outcome(cli.replay("parts")) == same(cli.replay(write("a.csv", CSV)))


def under_one_gibibyte():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def zip_of_nines(name, start, mebibytes):
    with (
        zipfile.ZipFile(name, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.csv", "w") as member,
    ):
        member.write(start)
        for _ in range(mebibytes):
            member.write(b"9" * (1 << 20))
    return name


NINES = pa.compress(b"9" * (1 << 20), "zstd", True)
FAR_CELL = '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
BOMBS = {
    "line.zst": lambda: pa.compress(CSV, "zstd", True) + NINES * 4000,
    "table.json.zst": lambda: pa.compress(b'{"x":{"0":', "zstd", True) + NINES * 4000,
    "a.parquet.zst": lambda: pa.compress(b"PAR1", "zstd", True) + NINES * 4000,
    "large.xlsx": lambda: zip_of_nines(write("b.xlsx", FORMS["a.xlsx"]()), b"", 260).read_bytes(),
    "shared.xlsx": lambda: workbook(
        f"<si><t>{'a' * 30_000}</t></si>",
        Orders=sheet([], '<row><c t="s"><v>0</v></c></row>' * 100_000),
    ),
    "far.xlsx": lambda: workbook(Orders=sheet(CELLS, FAR_CELL)),
    "repeated.ods": lambda: open_document(CELLS[:2], repeated(90_000, 1000)),
    "billions.ods": lambda: open_document(CELLS[:2], repeated(1_000_000, 16_000)),
    "nine-million.ods": lambda: open_document(CELLS[:2], repeated(9000, 1000)),
    "text.ods": lambda: open_document(
        CELLS[:2], repeated(900, 900, f'office:string-value="{"a" * 30_000}"')
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(name):
    with pytest.raises(InputError, match="the limit of"):
        read(write(name, BOMBS[name]()))


def test_an_archive_obeys_the_limits_under_a_memory_cap():
    zip_of_nines("a.zip", CSV, 300)
    refusal = unflip("replay", "a.zip", status=2, preexec_fn=under_one_gibibyte)
    assert "a.zip/a.csv line 122: the record is longer than the limit of 8 MiB" in refusal.stderr
