"""Each limit at its real size, in a process whose memory is capped far below what the input would need."""

import gzip
import io
import subprocess
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from samegrain.errors import LimitExceeded
from samegrain.tables.read import read_bytes, read_table
from tests.support.services import limited

CAP_BYTES = 2 << 30
LONG = "x" * 1_000_000


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value])


def parquet(column, **options):
    data = io.BytesIO()
    pq.write_table(pa.table({"a": column}), data, store_schema=False, compression="zstd", **options)
    return data.getvalue()


def workbook(cells, rows=None):
    """`rows` replaces those of the sheet, as XML."""
    made, data = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(made) as book:
        sheet = book.add_worksheet()
        for place, value in cells.items():
            sheet.write(place, value)
    with zipfile.ZipFile(made) as old, zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            part = old.read(name).decode()
            new.writestr(name, part.replace("</sheetData>", f"{rows or ''}</sheetData>"))
    return data.getvalue()


def shared_string_rows(count):
    return "".join(f'<row r="{row}"><c r="A{row}" t="s"><v>0</v></c></row>' for row in range(2, count + 2))


PAST_A_LIMIT = {
    "gzip.csv.gz": (lambda: gzip.compress(b"a,b\n" * (4 << 20), 6) * 400, "unpacks to over"),
    "cell.csv": (lambda: b"a,b\n1," + b"x" * (100 << 20), "longer than 1 MiB"),
    "quote.csv": (lambda: b'a,b\n1,"' + b"x,y\n" * (20 << 20), "never closed"),
    "columns.csv": (lambda: b"a," * 1_000_000 + b"a\n1", "columns; the most is"),
    "short-rows.csv": (lambda: b"a," * 4000 + b"a\n" + b"1\n" * 400_000, "hold almost none"),
    "rows.txt.gz": (lambda: gzip.compress(b"a") + gzip.compress(b"\n" * (10 << 20)) * 20, "rows; the most is"),
    "keys.jsonl": (lambda: b"".join(b'{"k%d":1}\n' % at for at in range(100_000)), "columns; the most is"),
    "deep.jsonl": (lambda: b'{"a":' * 1_000_000, "nested too deeply"),
    "dictionary.parquet": (lambda: parquet(repeated(LONG, 100_000)), "repeated values"),
    "nested.parquet": (lambda: parquet(pa.ListArray.from_arrays([0, 10**5], repeated(LONG, 10**5))), "repeated values"),
    "nulls.parquet": (lambda: parquet(pa.chunked_array([pa.nulls(10**6, pa.int8())] * 150)), "repeated values"),
    "shared.xlsx": (lambda: workbook({"A1": LONG[:32_000]}, shared_string_rows(200_000)), "repeated values"),
    "corner.xlsx": (lambda: workbook({"A1": "a", "XFD1048576": "b"}), "stray value"),
    "far.xlsx": (lambda: workbook({"EZZ1000000": "a"}), "stray value"),
    "stray.xlsx": (lambda: workbook({"A1": "a", "A2": "b", "CA1000000": "c"}), "stray value"),
}


def refusal(path):
    done = subprocess.run([*limited("RLIMIT_DATA", CAP_BYTES), "dedupe", path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_an_input_past_a_limit_is_refused_before_it_fills_the_memory(name, tmp_path):
    make, cause = PAST_A_LIMIT[name]
    (path := tmp_path / name).write_bytes(make())
    assert cause in refusal(path)
    path.unlink()


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(17 << 30)
    assert "larger than 16,384 MiB" in refusal(file.name)


def test_parquet_whose_values_each_repeat_the_one_before(monkeypatch):
    monkeypatch.setattr("samegrain.tables.limits.ALWAYS_EXPANDED_BYTES", 1 << 20)
    data = parquet([LONG[:10_000]] * 5000, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    with pytest.raises(LimitExceeded, match="repeated values"):
        read_bytes(data, "in.parquet")


@pytest.mark.parametrize(
    "column",
    [
        lambda: repeated(LONG, 1500),
        lambda: pa.StructArray.from_arrays([repeated(LONG, 1500)], ["inner"]),
        lambda: pa.RunEndEncodedArray.from_arrays([1500], [LONG]),
        lambda: pl.Series([LONG]).gather([0] * 1500),
    ],
)
def test_a_frame_whose_rows_share_one_long_value(column):
    with pytest.raises(LimitExceeded, match="repeated values"):
        read_table({"a": column()})


def test_a_long_value_inside_a_nested_one():
    with pytest.raises(LimitExceeded, match="longer than 1 MiB"):
        read_table({"a": [[{"b": LONG * 2}]]})


def test_a_cell_far_away_that_is_only_formatted_is_no_stray_value():
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["name", "Acme"])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert read_bytes(data.getvalue(), "in.xlsx").to_pylist() == [{"name": "Acme"}]


def test_one_long_value_among_many_short_ones_is_read():
    values = [LONG[:32_000], *["short"] * 100_000]
    assert read_bytes(parquet(values), "in.parquet")["a"].to_pylist() == values
    book = workbook({"A1": "short", "B1": values[0]}, shared_string_rows(100_000))
    assert read_bytes(book, "in.xlsx", note=len).num_rows == 100_000
