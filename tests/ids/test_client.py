"""`sg.ids`, on both transports."""

import asyncio
import copy
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import numpy as np
import pytest

from samegrain.client import connect
from samegrain.client.ids.sequence import AsyncSequence
from samegrain.errors import AlreadyExists, InvalidInput, LimitExceeded, NotFound, WrongState
from samegrain.ids import PLATFORM_SCHEMA
from samegrain.local import start
from samegrain.proto.v1 import ids_pb2 as pb
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.rpc.client.forks import FORK_GATE
from tests.support.services import eventually, serve


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serve("idgen", home=tmp_path_factory.mktemp("idgen")) as running:
        yield running.address


@pytest.fixture(params=["embedded", "grpc"])
def sg(request):
    with start() if request.param == "embedded" else connect(request.getfixturevalue("address")) as client:
        yield client


@pytest.fixture
def schema(sg):
    sg.ids.create_schema(name := uuid4().hex)
    return name


def rising(ids):
    return bool(np.all(np.diff(np.asarray(ids, np.int64)) > 0))


def test_ids_rise_however_they_are_drawn(sg, schema):
    orders, ids = sg.ids.sequence(schema, "orders"), []
    for count in (0, 1, 5_000, 100_000):
        ids += [next(orders) for _ in range(count + 1)]
        taken = orders.take(count)
        assert taken.dtype == np.int64 and len(taken) == count
        ids += taken.tolist() + sg.ids.generate(schema, "orders", count)
    assert type(ids[0]) is int and ids[0] > 0 and rising(ids)


def test_takes_more_than_one_call_can_give(sg, schema):
    ids = sg.ids.sequence(schema, "orders").take(9_000_000)
    assert len(ids) == 9_000_000 and rising(ids)


def test_an_id_tells_when_it_was_made(sg, schema):
    before = datetime.now(UTC) - timedelta(milliseconds=5)
    parts = sg.ids.decode(sg.ids.sequence(schema, "orders").take(1)[0])
    assert before <= parts.time <= datetime.now(UTC) and parts.datacenter >= 4


@pytest.mark.parametrize("max_age_s", [0, 0.05])
def test_next_never_serves_a_run_older_than_the_bound(sg, schema, max_age_s):
    orders = sg.ids.sequence(schema, "orders", max_age_s)
    for _ in range(4):
        oldest = datetime.now(UTC) - timedelta(seconds=max_age_s + 0.005)
        assert sg.ids.decode(next(orders)).time >= oldest
        time.sleep(0.08)


def test_threads_share_a_sequence(sg, schema):
    orders = sg.ids.sequence(schema, "orders", max_age_s=0.01)

    def draw(_):
        return [id for _ in range(20) for id in [*(next(orders) for _ in range(2_000)), *orders.take(3).tolist()]]

    with ThreadPoolExecutor(8) as threads:
        drawn = list(threads.map(draw, range(8)))
    assert all(map(rising, drawn))
    assert len(set().union(*drawn)) == 8 * 20 * 2_003


def test_asyncio_tasks_share_a_sequence(sg, schema):
    orders = AsyncSequence(sg.ids.sequence(schema, "orders"))

    async def draw():
        return [await anext(orders) for _ in range(3_000)] + (await orders.take(10)).tolist()

    async def gather():
        return await asyncio.gather(*(draw() for _ in range(5)))

    assert len(set().union(*asyncio.run(gather()))) == 5 * 3_010


def test_parent_and_children_draw_past_the_buffer_with_no_repeat(sg, schema):
    orders, forks = sg.ids.sequence(schema, "orders", max_age_s=60), multiprocessing.get_context("fork")
    ids, results = [next(orders) for _ in range(100)], forks.Queue()

    def draw():
        return [next(orders) for _ in range(5_000)]

    def child():
        results.put(draw())
        sg.close()

    children = [forks.Process(target=child, daemon=True) for _ in range(4)]
    with ThreadPoolExecutor(1) as thread:
        meanwhile = thread.submit(lambda: [sg.ids.generate(schema, "orders")[0] for _ in range(500)])
        for each in children:
            each.start()
        ids += draw() + meanwhile.result()
    for _ in children:
        ids += results.get(timeout=60)
    for each in children:
        each.join()
    ids += draw()
    assert len(set(ids)) == 600 + 6 * 5_000


def test_a_child_forked_during_a_stuck_call_fails_clearly(launch, monkeypatch):
    monkeypatch.setattr("samegrain.rpc.client.forks.FORK_WAIT_S", 0.05)
    instance, forks = launch("idgen"), multiprocessing.get_context("fork")
    outcomes = forks.Queue()

    def child():
        try:
            outcomes.put(sg.ids.generate(PLATFORM_SCHEMA, "a"))
        except WrongState as error:
            outcomes.put(error.reason)

    with connect(instance.address) as sg, ThreadPoolExecutor(1) as thread:
        sg.ids.generate(PLATFORM_SCHEMA, "a")
        instance.freeze()
        os.waitid(os.P_PID, instance.process.pid, os.WSTOPPED | os.WNOWAIT)
        caller, stuck = thread.submit(threading.get_ident).result(), thread.submit(sg.ids.schemas)
        eventually(lambda: caller in FORK_GATE._calling)
        process = forks.Process(target=child, daemon=True)
        process.start()
        instance.thaw()
        assert outcomes.get(timeout=60) == "FORKED"
        process.join()
        assert stuck.result() == []


def test_a_sequence_cannot_be_copied(sg, schema):
    with pytest.raises(TypeError, match="repeat"):
        copy.copy(sg.ids.sequence(schema, "orders"))


def test_a_sequence_outlives_an_error_and_its_schema(sg):
    name = uuid4().hex
    orders = sg.ids.sequence(name, "orders")
    with pytest.raises(NotFound, match="schema create"):
        next(orders)
    sg.ids.create_schema(name)
    assert name in sg.ids.schemas()
    with pytest.raises(AlreadyExists):
        sg.ids.create_schema(name)
    last = max(next(orders), orders.take(1_000_000)[-1])
    sg.ids.delete_schema(name)
    assert name not in sg.ids.schemas()
    for refused in (lambda: orders.take(1), lambda: sg.ids.delete_schema(name)):
        with pytest.raises(NotFound):
            refused()
    sg.ids.create_schema(name)
    assert sg.ids.generate(name, "orders")[0] > last


def test_above_is_guaranteed_or_refused(sg, schema):
    old = sg.ids.generate(schema, "orders")[0]
    time.sleep(0.005)
    sg.ids.create_schema(migrated := uuid4().hex, above=old)
    assert sg.ids.generate(migrated, "orders")[0] > old
    with pytest.raises(WrongState, match=r"epoch of \d{4}-"):
        sg.ids.create_schema(refused := uuid4().hex, above=2**62)
    assert refused not in sg.ids.schemas()


def test_the_platforms_schema_always_exists(sg):
    assert sg.ids.generate(PLATFORM_SCHEMA, "jobs")[0] > 0
    for change in (sg.ids.create_schema, sg.ids.delete_schema):
        with pytest.raises(InvalidInput, match="reserved"):
            change(PLATFORM_SCHEMA)


@pytest.mark.parametrize("name", ["", "a/b", "a*", "-a", "é", "a\n", "x" * 129])
def test_refuses_a_bad_schema_name(sg, name):
    with pytest.raises(InvalidInput):
        sg.ids.create_schema(name)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"sequence": ""}, InvalidInput),
        ({"sequence": "x" * 257}, InvalidInput),
        ({"count": -1}, InvalidInput),
        ({"count": 100_001}, LimitExceeded),
        ({"count": 4_194_305, "as_runs": True}, LimitExceeded),
    ],
)
def test_refuses_a_bad_request(sg, schema, fields, error):
    with pytest.raises(error):
        sg.transport.stub(IdServiceStub).Generate(pb.GenerateRequest(**{"schema": schema, "sequence": "a"} | fields))


def test_plain_stubs_get_a_list_and_cannot_push_a_sequence_into_the_future(sg, schema):
    generate = sg.transport.stub(IdServiceStub).Generate
    ids = generate(pb.GenerateRequest(schema=schema, sequence="受注", count=10_000, after=2**63 - 1)).ids
    assert len(ids) == 10_000 and rising(ids)
    assert sg.ids.decode(ids[-1]).time < datetime.now(UTC) + timedelta(seconds=1)


def test_schemas_come_in_pages(sg):
    for _ in range(3):
        sg.ids.create_schema(uuid4().hex)
    stub = sg.transport.stub(IdServiceStub)
    first = stub.ListSchemas(pb.ListSchemasRequest(page_size=2))
    rest = stub.ListSchemas(pb.ListSchemasRequest(page_token=first.next_page_token))
    assert len(first.schemas) == 2 and not rest.next_page_token
    assert [schema.name for schema in (*first.schemas, *rest.schemas)] == sg.ids.schemas()
