"""Job files and records: their format, the fence, the sweep, retention and the queue."""

import threading
import time
from queue import SimpleQueue

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from samegrain.er_coordinator.jobs.handler import JobHandler
from samegrain.er_coordinator.jobs.job import InMemoryJob
from samegrain.er_coordinator.jobs.memory import MemoryBudget
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.er_coordinator.jobs.store.archive import Archive, SharedArchive, expired
from samegrain.er_coordinator.jobs.store.files import LocalFiles
from samegrain.er_coordinator.jobs.store.records import JobStore, NotLeader
from samegrain.er_coordinator.jobs.store.s3 import S3Files
from samegrain.er_coordinator.settings import Settings
from samegrain.er_coordinator.workers.dispatcher import Dispatcher
from samegrain.errors import Internal, LimitExceeded, WrongState
from samegrain.jobs.bundles import PIECE_BYTES, gather, pack, pieces, unpack
from samegrain.matching.options import Options
from samegrain.store import Unchanged, encode

HOUR_S = 3600


def record(id, owner="ann", **fields):
    fixed = {"request_key": "", "inputs": [], "balancer": "adaptive", "whole_blocks": False, "max_workers": None}
    return JobRecord(id=str(id), owner=owner, **fixed | {"checkpoints": []} | fields)


ARRAYS = arrays.arrays(st.sampled_from(["?", "u1", "i4", "u8", "f4"]), arrays.array_shapes(min_dims=0, min_side=0))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.dictionaries(st.text(max_size=5), ARRAYS.map(np.transpose), max_size=4))
def test_arrays_come_back_as_they_went(bundle):
    back, notes = unpack(gather(pieces(pack(bundle, ["note"]))))
    assert (list(back), notes) == (list(bundle), ["note"])
    for name, array in bundle.items():
        np.testing.assert_array_equal(back[name], array, strict=True)


def test_a_bundle_is_packed_and_unpacked_without_a_copy():
    array = np.arange(1000)
    parts = pack({"x": array})
    assert any(np.shares_memory(array, np.asarray(part)) for part in parts)
    data = gather(parts)
    back = unpack(data)[0]["x"]
    assert np.shares_memory(back, np.frombuffer(data, np.uint8))
    assert back.flags.aligned and not back.flags.writeable


def test_pieces_are_full_and_lose_nothing():
    parts = [bytes([number]) * size for number, size in enumerate([5, PIECE_BYTES - 5, 0, 2 * PIECE_BYTES + 1, 9])]
    assert [len(piece) for piece in pieces(parts)] == [PIECE_BYTES] * 3 + [10]
    assert gather(pieces(parts)) == b"".join(parts)


def test_damaged_and_newer_data_are_refused(store):
    data = gather(pack({"x": np.arange(9)}))
    for damaged in (data[:-9], data[:20], b"", b"junk" + data[4:]):
        with pytest.raises(Internal, match="damaged"):
            unpack(damaged)
    with pytest.raises(WrongState, match="upgrade"):
        unpack(data[:4] + b"\x09" + data[5:])
    store.put("jobs/records/1", encode({}, version=9))
    with pytest.raises(WrongState, match="upgrade"):
        JobStore(store, "jobs/").get("1")


@pytest.fixture(params=["folder", "s3"])
def files(request, tmp_path):
    return (
        LocalFiles(tmp_path)
        if request.param == "folder"
        else S3Files(f"{request.getfixturevalue('s3_url')}/x", tmp_path)
    )


def test_files_are_whole_or_absent(files):
    def broken():
        yield b"half"
        raise LimitExceeded("too much")

    with pytest.raises(LimitExceeded):
        files.add("1", "input", broken())
    name, size = files.add("2", "input", [b"ab" * 9_000_000, memoryview(b"c")])
    assert (size, files.read(name)) == (18_000_001, b"ab" * 9_000_000 + b"c")
    assert [(file.name, file.job) for file in files.listing()] == [(name, "2")]
    files.delete([name, name])
    with pytest.raises(WrongState, match="--job-files"):
        files.read(name)


def test_a_deposed_leader_changes_nothing(store, tmp_path):
    def take_the_lead():
        return Archive(JobStore(store, "jobs/", [Unchanged("leader", store.put("leader", b""))]), files, Settings())

    files = LocalFiles(tmp_path)
    old = take_the_lead()
    old.records.save(record(1, request_key="k"))
    new = take_the_lead()
    unnamed_as_yet, _ = files.add("2", "input", [b"x"])
    for change in (
        lambda: old.records.save(record(1, state="failed")),
        lambda: old.remove(record(1, files={"input0": unnamed_as_yet})),
        lambda: old.sweep(set, time.time()),
    ):
        with pytest.raises(NotLeader):
            change()
    assert new.records.all() == [new.records.requested("k")] == [record(1, request_key="k")]
    assert files.read(unnamed_as_yet) == b"x"


@pytest.mark.parametrize("kind", [Archive, SharedArchive])
def test_the_sweep_takes_orphans_and_expired_jobs_and_nothing_else(store, tmp_path, kind):
    folder, now_s = tmp_path / "jobs", time.time()
    archive = kind(JobStore(store, "jobs/"), LocalFiles(folder), Settings(keep_jobs_hours=1))
    kept, stray, old, uploading, orphan = (archive.files.add(job, "input", [b"x"])[0] for job in "11234")
    (folder / "notes.txt").touch()
    archive.records.save(record(1, state="succeeded", ended_s=now_s, files={"input0": kept}))
    archive.records.save(record(2, state="succeeded", ended_s=now_s - 2 * HOUR_S, files={"input0": old}))
    archive.sweep(lambda: {"3"}, now_s)
    maybe_in_use = {stray, orphan} if kind is SharedArchive else set()
    assert {path.name for path in folder.iterdir()} == {kept, uploading, "notes.txt"} | maybe_in_use
    archive.sweep(set, now_s + 25 * HOUR_S)
    assert ([path.name for path in folder.iterdir()], archive.records.all()) == (["notes.txt"], [])


def test_whoever_keeps_the_most_loses_their_oldest():
    done = {"state": "succeeded", "size": 1 << 20}
    records = [record(0, "bob", ended_s=0, **done), *(record(n, ended_s=n, **done) for n in (1, 2, 3))]
    records += [record(4, ended_s=HOUR_S, **done), record(5, state="running")]

    def gone(**limits):
        return sorted(int(record.id) for record in expired(records, Settings(**limits), HOUR_S))

    assert gone() == []
    assert gone(max_kept_jobs=3) == gone(max_kept_mb=3) == [1, 2]
    assert 4 not in gone(max_kept_mb=1)  # its caller may be about to fetch it


def test_the_next_job_to_run_is_that_of_the_owner_with_the_fewest_running(store, tmp_path):
    begun, gates = SimpleQueue(), {id: threading.Event() for id in "1234"}

    class Held(JobHandler):
        def resolve(self, job, *_):
            begun.put(job.id)
            gates[job.id].wait()
            raise WrongState("let go")

    archive = SharedArchive(JobStore(store, "jobs/"), LocalFiles(tmp_path), Settings(max_running_jobs=2))
    queue = JobQueue("me", archive, Dispatcher(60), Held(), MemoryBudget())
    for id, owner in zip(gates, ["ann", "ann", "ann", "bob"], strict=True):
        queue.enqueue(InMemoryJob(record(id, owner), [], Options()))
    assert {begun.get(timeout=60), begun.get(timeout=60)} == {"1", "2"}
    gates["1"].set()
    assert begun.get(timeout=60) == "4"
    for gate in gates.values():
        gate.set()
    assert begun.get(timeout=60) == "3"


@pytest.mark.parametrize(("fault", "cause"), [("bucket", "no such bucket"), ("scheme", "AWS_ALLOW_HTTP=true")])
def test_a_bucket_that_cannot_be_used_is_explained(s3_url, tmp_path, monkeypatch, fault, cause):
    if fault == "scheme":
        monkeypatch.delenv("AWS_ALLOW_HTTP")
    files = S3Files(f"{s3_url}{'-mistyped' if fault == 'bucket' else ''}/x", tmp_path)
    for attempt in (lambda: files.add("1", "input", [b"rows"]), lambda: files.read("any"), files.listing):
        with pytest.raises(WrongState, match=cause):
            attempt()
