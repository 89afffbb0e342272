"""Run with only samegrain-client installed: client_only.py SERVER NAME, where dataset NAME holds companies.csv."""

import asyncio
import sys
from importlib.util import find_spec

from samegrain.client import connect
from samegrain.client.aio import AsyncClient
from samegrain.errors import FullPackageNeeded
from samegrain.local import start

server, name = sys.argv[1:]
assert not any(map(find_spec, ["numpy", "pyarrow", "numba"]))

with connect(server) as sg:
    sg.ids.create_schema(name)
    orders = sg.ids.sequence(name, "orders")
    ids = [next(orders), *orders.take(100_000).tolist(), *(sg.ids.generate(name, "orders")[0] for _ in range(50))]
    assert len(set(ids)) == 100_051 and sg.ids.decode(ids[0]).time.year >= 2026

    sg.router.create(name, ["a", "b", "c"])
    tenants, keys = sg.router.map(name), ["acme", *range(20_000)]
    assert tenants.shards(keys) == sg.router.route(name, keys)
    with tenants.writing("acme") as route:
        assert route.shards == [tenants.shard("acme")] == tenants.replicas("acme", 2)[:1]

    best = sg.datasets.match(name, {"name": "Marlwick Bakery", "phone": 4025550119, "city": None}, shard_by=name)[0]
    assert best.is_match and best.shard == tenants.shard(best.entity_id)
    stored = sg.datasets.resolve(name, {"name": "Quixby Zeppelins", "city": "Reno"}, source="crm", id="u1")
    assert sg.datasets.entity(name, ("crm", "u1")).entity_id == stored.entity_id

    for heavy in (
        lambda: start("home"),
        lambda: sg.dedupe("people.csv"),
        lambda: sg.jobs,
        lambda: sg.diff("old.csv", "new.csv"),
        lambda: sg.datasets.export(name),
        lambda: sg.datasets.lookup(name, "people.csv"),
        lambda: sg.datasets.match_many(name, {"name": ["a frame"]}),
        lambda: sg.datasets.match(name, {"name": 1.5}),
        lambda: __import__("samegrain.hashing.analysis"),
    ):
        try:
            heavy()
        except FullPackageNeeded as error:
            assert "pip install" in str(error) and error.__context__ is None
        else:
            sys.exit(f"line {heavy.__code__.co_firstlineno} did not ask for the full package")


async def draw():
    async with AsyncClient(connect(server)) as sg:
        return await anext(await sg.ids.sequence(name, "orders"))


assert asyncio.run(draw()) > max(ids)
