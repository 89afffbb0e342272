"""The commands, the stored state, and processes that share one home."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from samegrain.errors import InvalidInput, OutOfRange, Unavailable, WrongState
from samegrain.idgen import renewer
from samegrain.local import start
from samegrain.local.roles import STORE_FILE
from samegrain.store.sqlite import SqliteStore
from tests.support.services import samegrain

STORED = json.loads(Path(__file__).with_name("stored_v1.json").read_text())


def first_ids(count=1, **settings):
    with start(**settings) as sg:
        return sg.ids.generate("samegrain", "a", count)


def distinct(ids):
    """Many times quicker than `np.unique`."""
    return 1 + np.count_nonzero(np.diff(np.sort(ids)))


def test_the_commands():
    samegrain("schema", "create", "shop")
    assert samegrain("schema", "list").stdout == "shop\n"
    ids = list(map(int, samegrain("id", "next", "shop", "orders", "-n", 70_000).stdout.splitlines()))
    assert len(ids) == 70_000 and ids == sorted(set(ids))
    assert samegrain("id", "decode", 86_400_001 << 22 | 5 << 19 | 100 << 12 | 9).stdout.split() == [
        *("time", "2026-01-02T00:00:00.001+00:00", "datacenter", "5", "namespace", "100", "counter", "9")
    ]
    assert "in quarantine: none" in samegrain("cluster", "status").stdout
    [instance] = json.loads(samegrain("cluster", "status", "--json").stdout)["ids"]["instances"]
    assert instance["leader"] and instance["namespaces"] == list(range(128))
    samegrain("schema", "delete", "shop")
    assert "no schema 'shop'" in samegrain("id", "next", "shop", "orders", status=1).stderr
    assert "An epoch of" in samegrain("schema", "create", "shop", "--above", 2**62, status=1).stderr


def test_drawing_an_id_loads_no_heavy_library(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imports = samegrain("id", "next", "samegrain", "a")
    loaded = {line.rpartition("|")[2].strip() for line in imports.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "pyarrow", "polars", "numba", "sqlalchemy", "rich"}


def test_eight_processes_at_once_repeat_nothing(tmp_path):
    script = """
import sys, numpy
from samegrain.local import start
with start() as sg:
    orders = sg.ids.sequence("samegrain", "orders")
    print(flush=True); sys.stdin.read()
    numpy.save(sys.argv[1], [[*orders.take(5000), *(next(orders) for _ in range(5000))] for _ in range(30)])
"""
    files = [tmp_path / f"{number}.npy" for number in range(8)]
    processes = [
        subprocess.Popen([sys.executable, "-c", script, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for file in files
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 8
    ids = np.concatenate([np.load(file).ravel() for file in files])
    assert distinct(ids) == 8 * 300_000


def test_more_short_runs_than_namespaces_repeat_nothing_and_leave_nothing_behind():
    with ThreadPoolExecutor(4) as threads:
        ids = [id for drawn in threads.map(first_ids, [100] * 200) for id in drawn]
    assert len(set(ids)) == 20_000
    with start() as sg:
        status = sg.ids.status()
    assert len(status.instances) == 1 and not status.quarantined


def test_more_children_than_namespaces_that_never_say_goodbye_are_all_served():
    script = """
import os
from samegrain.local import start
orders = start(layout="41,3,4,12").ids.sequence("samegrain", "orders")
next(orders)
for _ in range(50):
    if not os.fork():
        print(next(orders), flush=True)
        os._exit(0)
    os.wait()
"""
    assert len(set(subprocess.check_output([sys.executable, "-c", script]).split())) == 50


def test_the_layout_is_fixed_at_first_start():
    assert max(first_ids(100_000, layout="javascript", epoch="2020-01-01", datacenter=1)) < 2**53
    assert first_ids()[0] < 2**53
    assert first_ids(layout="40,2,5,6", epoch="2020-01-01T01:00:00+01:00")[0] < 2**53
    for other in ({"layout": "default"}, {"epoch": "2021-01-01"}, {"datacenter": 2}):
        with pytest.raises(WrongState, match="bits 40,2,5,6, epoch 2020-01-01, datacenter 1"):
            first_ids(**other)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"layout": "wide"}, InvalidInput),
        ({"layout": "41,3,7,13"}, InvalidInput),
        ({"datacenter": 8}, InvalidInput),
        ({"epoch": "2999-01-01"}, InvalidInput),
        ({"epoch": "1900-01-01"}, OutOfRange),
    ],
)
def test_a_layout_that_cannot_work_is_not_stored(settings, error):
    with pytest.raises(error):
        first_ids(**settings)
    assert first_ids()


def test_datacenters_never_collide(tmp_path):
    with start(tmp_path / "a", datacenter=0) as one, start(tmp_path / "b", datacenter=1) as other:
        ids = [sg.ids.sequence("samegrain", "a").take(100_000) for _ in range(3) for sg in (one, other)]
    assert distinct(np.concatenate(ids)) == 600_000


def test_raised_ceilings_stop_all_issuing_with_a_clear_error(monkeypatch):
    monkeypatch.setattr(renewer, "EMBEDDED", renewer.EMBEDDED._replace(max_wait_s=0.1))
    assert "no ID ledger" in samegrain("cluster", "raise-ceilings", status=1).stderr
    first_ids()
    assert "51 s" in samegrain("cluster", "raise-ceilings").stderr
    with pytest.raises(Unavailable, match="quarantine"):
        first_ids()
    assert "in quarantine: 0-127" in samegrain("cluster", "status").stdout


def load(home, stored):
    with SqliteStore(home / STORE_FILE) as store:
        for key, value in stored.items():
            store.put(key, json.dumps(value).encode())


def test_opens_the_state_of_format_1(home):
    load(home, STORED)
    with start() as sg:
        assert sg.ids.schemas() == ["shop"]
        assert str(sg.ids.layout()) == "bits 41,3,2,12, epoch 2020-01-01, datacenter 5"
        assert sg.ids.decode(sg.ids.generate("shop", "orders")[0]).namespace in (2, 3)
        assert [each.namespace for each in sg.ids.status().quarantined] == [0, 1]


@pytest.mark.parametrize("key", STORED)
def test_refuses_a_newer_format(home, key):
    load(home, STORED | {key: {"format": 2}})
    with pytest.raises(WrongState, match="upgrade"):
        first_ids()
