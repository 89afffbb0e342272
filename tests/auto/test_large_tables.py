"""What only very large tables meet, with the limits lowered: mapped files, and work in chunks."""

import resource
import signal

import numpy as np
import pyarrow.parquet as pq
import pytest

from samegrain import mapped
from samegrain.matching.blocking import keys, search
from samegrain.matching.compare import records
from samegrain.tables.read import read_table
from tests.auto.samples import people, run


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, memoryview)


def test_the_result_is_the_same(monkeypatch, tmp_path):
    pq.write_table(people(2000)[0], path := tmp_path / "people.parquet")
    held = run(table := read_table(path), keep_pairs=True)
    monkeypatch.setattr(mapped, "LEAST_BYTES", 2000)
    for module in (mapped, search):
        monkeypatch.setattr(module, "CHUNK_ITEMS", 1000)
    monkeypatch.setattr(records, "CHUNK_ROWS", 100)
    monkeypatch.setattr(keys, "_CHUNK_ENTRIES", 777)
    assert read_table(path) == table
    found = run(read_table(path), keep_pairs=True)
    assert (found.rows, found.pairs, found.summary) == (held.rows, held.pairs, held.summary)


@pytest.mark.parametrize(("room_bytes", "fits"), [(0, False), (100_000, False), (resource.RLIM_INFINITY, True)])
def test_what_the_temporary_folder_has_no_room_for_stays_in_memory(monkeypatch, room_bytes, fits):
    monkeypatch.setattr(mapped, "LEAST_BYTES", 2000)
    values, limits = np.arange(50_000), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        [found] = mapped.collect(([part] for part in np.array_split(values, 70)), np.int64)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    mapped.release(found)
    assert np.array_equal(found, values)
    assert is_mapped(found) == fits
