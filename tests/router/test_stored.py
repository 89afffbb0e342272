"""Maps as release 0.1 stored them. Every later release must open them and leave each key on its shard."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from samegrain.client import connect
from samegrain.errors import LimitExceeded, WrongState
from samegrain.local import start
from samegrain.local.roles import STORE_FILE
from samegrain.proto.v1.shard_map_pb2 import MapVersion
from samegrain.router.compression import pack
from samegrain.router.map_store import MAPS
from samegrain.store import encode
from samegrain.store.sqlite import SqliteStore

STORED = Path(__file__).parent / "stored"


def test_keys_keep_their_shards(home):
    fixture = json.loads((STORED / "maps-1.json").read_text())
    with SqliteStore(home / STORE_FILE) as store, closing(sqlite3.connect(home / "directory.sqlite")) as database:
        for key, value in fixture["store"].items():
            store.put(key, value.encode())
        database.executescript((STORED / "directory-1.sql").read_text())

    with start() as sg:
        assert sg.router.maps() == sorted(fixture["placements"])
        for name, expected in fixture["placements"].items():
            found = sg.router.map(name)
            assert {key: " ".join([*found.owners(key), "|", *found.replicas(key, 2)]) for key in expected} == expected
            assert found.shards(list(expected) * 3000) == [line.split()[0] for line in expected.values()] * 3000


@pytest.mark.parametrize(
    "value",
    [encode({}, version=2), encode({"map": pack(MapVersion(name="newer", version=1, format=3).SerializeToString())})],
    ids=["value", "map"],
)
def test_a_newer_format_is_refused_and_harms_no_other_map(home, value):
    with SqliteStore(home / STORE_FILE) as store:
        store.put(MAPS + "newer", value)
    with start() as sg:
        for attempt in (
            sg.router.map,
            lambda name: sg.router.route(name, ["k"]),
            lambda name: sg.router.add(name, "b", confirm=True),
        ):
            with pytest.raises(WrongState, match="upgrade"):
                attempt("newer")
        sg.router.create("other", ["a"])
        assert sg.router.route("other", ["k"]) == ["a"]


def test_the_largest_map_fits_in_etcd_even_while_staged(shared_etcd, launch):
    rng = random.Random(1)
    with connect(launch("router", **shared_etcd.flags()).address) as sg:
        sg.router.create("m", ["a"], slot_count=1)
        first, second = ({rng.randbytes(1000): "a" for _ in range(494)} for _ in range(2))
        sg.router.change("m", pin=first, confirm=True)
        with pytest.raises(LimitExceeded, match="500,000 bytes"):
            sg.router.change("m", pin=second, confirm=True)
        assert len(sg.router.change("m", unpin=first, pin=second, stage=True).map.staged.pins) == 494
