"""The asyncio client, over jobs that the test can hold back, and over everything else on both transports."""

import asyncio
import secrets

import pytest

from samegrain.client import connect
from samegrain.client.aio import AsyncClient
from samegrain.errors import NotFound
from tests.jobs.cluster import EXPLICIT, Cluster, people, same


def test_every_part_is_awaited_and_errors_keep_their_class(sg):
    name, expected = f"aio-{secrets.token_hex(4)}", sg.dedupe(people(), **EXPLICIT)

    async def main():
        async with AsyncClient(sg) as client:
            await client.ids.create_schema(name)
            orders = await client.ids.sequence(name, "orders")
            assert 0 < await anext(orders) < (await orders.take(3))[0]
            await client.router.create(name, ["a"])
            assert (await client.router.map(name)).shard("key") == "a"
            assert same(await client.dedupe(people(), **EXPLICIT), expected)
            await client.datasets.create(name)
            assert [event async for event in await client.datasets.feed(name)] == []
            with pytest.raises(NotFound):
                await client.jobs.status("1")

    asyncio.run(main())


def test_waiting_jobs_starve_nothing_and_a_cancelled_task_cancels_its_job(tmp_path):
    waiting = 40  # more than the loop has threads of its own

    async def main(address):
        async with AsyncClient(connect(address)) as sg:
            kept = await sg.jobs.submit(people(20), **EXPLICIT)
            waits = [asyncio.create_task(sg.jobs.result(kept.id)) for _ in range(waiting)]
            started, loop = asyncio.Event(), asyncio.get_running_loop()
            dedupe = asyncio.create_task(
                sg.dedupe(people(20), progress=lambda _: loop.call_soon_threadsafe(started.set), **EXPLICIT)
            )
            await asyncio.wait_for(started.wait(), 60)
            for task in (*waits, dedupe):
                task.cancel()
            ended = await asyncio.gather(*waits, dedupe, return_exceptions=True)
            assert {type(outcome) for outcome in ended} == {asyncio.CancelledError}
            dropped, _ = await sg.jobs.list()
            assert (await asyncio.wait_for(sg.jobs.wait(dropped.id), 60)).state == "cancelled"
            assert not (await sg.jobs.status(kept.id)).finished

    with Cluster(tmp_path, workers=0) as cluster:
        asyncio.run(main(cluster.leader().address))
