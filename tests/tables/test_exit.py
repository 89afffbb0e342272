"""Arrow's threads must never hold Python's memory: releasing it while the interpreter exits aborts the process."""

import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import pytest

from samegrain.tables.read import read_bytes
from samegrain.tables.write import table_bytes

TABLE = pa.table({"id": [str(number) for number in range(9000)], "name": ["some name"] * 9000})
READERS = {
    "csv": (pyarrow.csv, "read_csv"),
    "jsonl": (pyarrow.json, "read_json"),
    "parquet": (pyarrow.parquet, "ParquetFile"),
}


@pytest.mark.parametrize("format", READERS)
def test_a_reader_that_outlives_the_read_holds_none_of_the_callers_memory(format, monkeypatch):
    module, name = READERS[format]
    reader, kept = getattr(module, name), []

    def lingering(source, *args, **options):
        kept.append(source)  # as a slow thread of Arrow's pool would
        return reader(source, *args, **options)

    monkeypatch.setattr(module, name, lingering)
    data = table_bytes(TABLE, format)
    references = sys.getrefcount(data)
    assert read_bytes(data, f"table.{format}") == TABLE
    assert kept
    assert sys.getrefcount(data) == references
