"""Folders and globs, on a disk and in a bucket alike."""

import gzip
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import obstore
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from obstore.store import from_url

from samegrain.errors import InvalidInput, NotFound, SamegrainError
from samegrain.local import start
from samegrain.tables.connectors import buckets
from samegrain.tables.connectors.column_types import declaring
from samegrain.tables.read import read_table
from samegrain.tables.write import table_bytes, write_table
from tests.jobs.cluster import EXPLICIT, people


@pytest.fixture(params=["disk", "bucket"])
def place(request, tmp_path):
    """Stores files, and gives the path or URL of their folder."""
    root = str(tmp_path) if request.param == "disk" else request.getfixturevalue("s3_url")

    def put(files):
        for name, data in files.items():
            data = table_bytes(pa.table(data), "parquet") if isinstance(data, dict) else data
            if request.param == "disk":
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(data)
            else:
                obstore.put(from_url(root), name, data)
        return root

    return put


def test_a_folder_as_spark_writes_it(place):
    root = place(
        {
            "people/country=NZ/city=a%2Fb/part-00001.snappy.parquet": {"id": [3]},
            "people/country=NZ/city=a%2Fb/part-00000.snappy.parquet": {"id": [2]},
            "people/country=NZ/city=a%2Fb/.part-00000.snappy.parquet.crc": b"crc",
            "people/country=007/city=__HIVE_DEFAULT_PARTITION__/part-00000.snappy.parquet": {"id": [1]},
            "people/country=AU/city=c/part-00000.snappy.parquet": {"id": pa.array([], pa.int64())},
            "people/_temporary/0/part-00009.snappy.parquet": {"id": [9]},
            "people/_SUCCESS": b"",
            "people2/part.parquet": {"id": [8]},
        }
    )
    expected = {"id": [1, 2, 3], "country": ["007", "NZ", "NZ"], "city": [None, "a/b", "a/b"]}
    for path in ("people", "people/", "people/**/*.parquet", "people/*/*/part-*", "people/c*/"):
        assert read_table(f"{root}/{path}").to_pydict() == expected
    assert read_table(f"{root}/people*/*.parquet").to_pydict() == {"id": [8]}
    assert read_table(f"{root}/people/country=NZ/*/part-0000[1].*").to_pydict() == {"id": [3], "city": ["a/b"]}


def test_parts_of_other_formats_and_schemas(place):
    root = place(
        {
            "t/a.parquet": {"n": pa.array([1], pa.int32()), "big": [2**62 + 1], "zip": [7]},
            "t/b.jsonl": b'{"big": 0.5, "n": 1099511627776, "extra": true}\n',
            "t/c.csv.gz": gzip.compress(b"zip,name\n007,Ann\n"),
        }
    )
    notes = []
    assert read_table(f"{root}/t", note=notes.append).to_pydict() == {
        "n": [1, 2**40, None],
        "big": [str(2**62 + 1), "0.5", None],
        "zip": ["7", None, "007"],
        "extra": [None, True, None],
        "name": [None, None, "Ann"],
    }
    assert "Some parts lack" in notes[0] and "'big'" in notes[1] and "'zip'" in notes[2]


def test_uniting_parts_rounds_nothing(place):
    def price(text, sql_type):
        column = pa.array([Decimal(text)])
        schema = pa.schema([declaring(pa.field("price", column.type), "postgresql", sql_type)])
        return table_bytes(pa.table([column], schema=schema), "parquet")

    root = place({"a.parquet": price("1.5", "numeric(2,1)"), "b.parquet": price("0.12345678901234567891", "numeric")})
    assert not read_table(root).field("price").metadata
    place({"c.parquet": {"price": [0.5]}})
    assert read_table(root, note=len)["price"].to_pylist() == ["1.5", "0.12345678901234567891", "0.5"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"t/a.parquet": {"a": [1]}, "t/_delta_log/0.json": b"{}"}, "Delta Lake"),
        ({"t/a.csv": b"a,b\n1,2\n", "t/README.md": b"About"}, "such as README.md"),
        ({"t/a.csv": b"Ann,Lee\nBo,Li\n", "t/b.csv": b"Cy,Ng\nDi,Wu\n"}, "--header-row 0"),
        ({"t/a.csv": b"Ann,NZ\nBo,NZ\n", "t/b.csv": b"Cy,NZ\nDi,AU\n"}, "--header-row 0"),
        ({"t/a.csv": b"name,town\nBo,Ely\n", "t/b.csv": b"Cy,Rye\n"}, "--header-row 0"),
        ({"t/a.parquet": {"a": [1]}, "t/b.parquet": {"b": [1]}}, "share no column"),
        ({"t/a.parquet": {"a": [1]}, "t/b.parquet": b"PAR1 cut"}, "t: b.parquet: it is not Parquet"),
        ({"t/_SUCCESS": b""}, "no files"),
        ({"t/a.csv": b"a,b\n"}, "no records"),
    ],
)
def test_what_would_be_misread_is_refused(place, files, cause):
    with pytest.raises((InvalidInput, NotFound), match=cause):
        read_table(f"{place(files)}/t")


def test_parts_with_other_headers_are_read_once_that_is_said(place):
    root = place({"Town=Ely/a.csv": b"name,town\nAnn,Ely\n", "b.csv": b"name,age\nBo,7\n", "~$a.xlsx": b"in use"})
    expected = {"name": ["Ann", "Bo"], "town": ["Ely", None], "age": [None, "7"]}
    assert read_table(root, header_row=1, note=len).to_pydict() == expected


def test_a_glob_is_refused_only_if_it_reaches_into_a_delta_table(place):
    root = place({"t/a.parquet": {"a": [1]}, "t/_delta_log/0.json": b"{}", "b.parquet": {"a": [2]}})
    with pytest.raises(InvalidInput, match="Delta Lake"):
        read_table(f"{root}/t/*.parquet")
    assert read_table(f"{root}/*.parquet").to_pydict() == {"a": [2]}


def test_a_link_doubles_no_rows(tmp_path):
    (tmp_path / "day=9").mkdir()
    write_table(pa.table({"a": [1]}), tmp_path / "day=9/a.parquet")
    for name in ("current", "latest"):
        (tmp_path / name).symlink_to("day=9")
    assert read_table(tmp_path).to_pydict() == {"a": [1], "day": ["9"]}


def test_a_far_time_in_one_part_keeps_the_column_typed(tmp_path):
    times = [datetime(2020, 1, 2, 3), datetime(9999, 12, 31)]
    for at, time in enumerate(times):
        pq.write_table(pa.table({"t": [time]}), tmp_path / f"{at}.parquet", flavor="spark", store_schema=False)
    assert read_table(tmp_path)["t"].to_pylist() == times


def test_a_file_is_itself_whatever_its_name(place):
    root = place({"a[1].csv": b"name\nAnn\n", "a1.csv": b"name\nBo\n"})
    assert read_table(f"{root}/a[1].csv").to_pydict() == {"name": ["Ann"]}


def test_a_job_reads_a_folder_and_writes_beside_it(place):
    halves = {"t/0.parquet": people()[:300].to_pydict(), "t/1.parquet": people()[300:].to_pydict()}
    root = place(halves)
    with start() as sg:
        place({"out.parquet": b"an earlier result"})
        sg.dedupe(f"{root}/t/", out=f"{root}/out.parquet", **EXPLICIT)
        assert read_table(f"{root}/out.parquet").equals(sg.dedupe(people(), **EXPLICIT).table)
        for out, cause in (("t/out.csv", "as a part of"), ("t", "is a folder|also an input"), ("out.pdf", "end its")):
            with pytest.raises(InvalidInput, match=cause):
                sg.dedupe(f"{root}/t/", out=f"{root}/{out}", **EXPLICIT)


def test_sources_are_named_after_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        Path(name).mkdir()
        write_table(people()[:30], f"{name}/part.csv")
    with start() as sg:
        assert sg.link("a", "b/", "c/*.csv", id="id").table["source"].unique().to_pylist() == [*"abc"]


def test_an_object_is_read_in_ranges(s3_url, monkeypatch):
    monkeypatch.setattr(buckets, "RANGE_BYTES", 5000)
    write_table(people(), f"{s3_url}/people.csv")
    assert read_table(f"{s3_url}/people.csv").equals(people())


def test_a_bucket_takes_its_settings_from_the_url(s3, s3_url, monkeypatch):
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    url = f"{s3_url}/p.csv?endpoint={s3.env['AWS_ENDPOINT_URL']}&access_key_id=a&secret_access_key=sekret"
    with pytest.raises(SamegrainError, match="allow_http=true"):
        read_table(url)
    write_table(people(), f"{url}&allow_http=true")
    assert read_table(f"{url}&allow_http=true").equals(people())


def test_a_missing_bucket_is_found_before_the_job(s3_url):
    with start() as sg, pytest.raises(SamegrainError, match=r"Cannot write s3://absent/out.csv.*NoSuchBucket"):
        sg.dedupe("never-read.csv", out="s3://absent/out.csv")
    with pytest.raises(NotFound, match="no such object"):
        read_table(f"{s3_url}/absent.csv")
