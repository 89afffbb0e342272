"""GenerateStream, as plain stubs and `id load` use it."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from queue import SimpleQueue

import grpc
import pytest

from samegrain.client import connect
from samegrain.client.ids.load import Load, LoadTest
from samegrain.errors import WrongState
from samegrain.idgen.service import IdService
from samegrain.proto.v1 import ids_pb2 as pb
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.rpc.server.server import Server
from samegrain.rpc.server.settings import ServerSettings
from samegrain.rpc.service import Service, rpc_within
from samegrain.store.sqlite import SqliteStore
from tests.support.probes import metric
from tests.support.services import eventually, free_port, plain_channel, samegrain, serve

ID_STREAMS = 'samegrain_rpc_active{kind="ID streams"}'


def request(**fields):
    return pb.GenerateRequest(**{"schema": "samegrain", "sequence": "orders"} | fields)


class Stream:
    def __init__(self, address, timeout_s=60):
        self._channel, self._unsent = plain_channel(address), SimpleQueue()
        self.replies = IdServiceStub(self._channel).GenerateStream(iter(self._unsent.get, None), timeout=timeout_s)

    def send(self, *requests):
        self._unsent.put(pb.GenerateStreamRequest(requests=requests))

    def draw(self):
        self.send(request())
        return next(self.replies).responses[0].ids[0]

    def finish(self):
        self._unsent.put(None)

    def ending(self):
        with pytest.raises(grpc.RpcError) as failure:
            next(self.replies)
        return failure.value.code().name, dict(failure.value.trailing_metadata()).get("samegrain-reason")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """An ID instance with its metrics' port, and a router that forwards to it."""
    home, port = tmp_path_factory.mktemp("streams"), free_port()
    with serve("idgen", home=home, metrics_listen=f"127.0.0.1:{port}") as idgen, serve("router", home=home) as router:
        yield {"served": idgen.address, "forwarded": router.address, "metrics": port}


@pytest.fixture(params=["served", "forwarded"])
def address(pair, request):
    return pair[request.param]


def test_requests_sent_ahead_are_answered_in_order_and_counted_as_calls(pair, address):
    stream, calls = Stream(address), 'samegrain_rpc_seconds_count{code="OK",method="IdService/Generate"}'
    stream.draw()
    before, counts = metric(pair["metrics"], calls), [[3], [1, 2, 5], [100_000] * 6, [7]]
    for message in counts:
        stream.send(*(request(count=count) for count in message))
    stream.finish()
    responses = [response for reply in stream.replies for response in reply.responses]  # none over the usual 4 MB
    assert [len(response.ids) for response in responses] == [count for message in counts for count in message]
    ids = [id for response in responses for id in response.ids]
    assert ids == sorted(set(ids))
    assert metric(pair["metrics"], calls) == before + len(responses)


def test_a_failure_ends_the_stream_after_the_answers_before_it(address):
    stream = Stream(address)
    stream.send(request(), request(schema="absent"), request())
    assert len(next(stream.replies).responses) == 1
    assert stream.ending() == ("NOT_FOUND", "UNKNOWN_SCHEMA")


@pytest.mark.parametrize(
    ("requests", "ending"),
    [
        ([], ("INVALID_ARGUMENT", "BAD_SEQUENCE_NAME")),
        ([request(count=100_001)], ("RESOURCE_EXHAUSTED", "TOO_MANY_IDS")),
        ([request()] * 4000, ("RESOURCE_EXHAUSTED", "TOO_MANY_REQUESTS")),
    ],
)
def test_refuses_a_bad_message(address, requests, ending):
    stream = Stream(address)
    stream.send(*requests)
    assert stream.ending() == ending


def test_refuses_bytes_that_are_no_message_and_a_caller_without_the_token(address):
    path = "/samegrain.proto.v1.IdService/GenerateStream"
    for channel, code in [
        (plain_channel(address), "INVALID_ARGUMENT"),
        (grpc.insecure_channel(address), "UNAUTHENTICATED"),
    ]:
        assert channel.stream_stream(path)(iter([b"\xff"]), timeout=30).code().name == code


def test_a_deadline_or_a_cancellation_frees_the_place(pair, address):
    brief, cancelled = Stream(address, timeout_s=0.5), Stream(address)
    cancelled.draw()
    cancelled.replies.cancel()
    assert brief.ending()[0] == "DEADLINE_EXCEEDED"
    eventually(lambda: metric(pair["metrics"], ID_STREAMS) == 0, 10)


def test_streams_have_a_limit_of_their_own_and_idle_ones_are_ended(launch):
    instance = launch("idgen", max_id_streams=2, max_streams=1, max_calls=2, id_stream_idle_s=2)
    streams = [Stream(instance.address) for _ in range(2)]
    assert streams[0].draw() < streams[1].draw()
    assert Stream(instance.address).ending() == ("RESOURCE_EXHAUSTED", "OVERLOADED")
    with connect(instance.address) as sg:
        assert len({sg.ids.generate("samegrain", "orders")[0] for _ in range(50)}) == 50
    assert [stream.ending() for stream in streams] == [("UNAVAILABLE", "STREAM_IDLE")] * 2


def test_streams_do_not_hold_up_a_shutdown(launch):
    port = free_port()
    instance = launch("idgen", drain_grace_s=300, metrics_listen=f"127.0.0.1:{port}")
    forwarder = launch("router", drain_grace_s=300)
    idle, relayed = Stream(instance.address), Stream(forwarder.address)
    assert idle.draw() < relayed.draw()
    assert forwarder.stop() == 0
    flood = repeat(pb.GenerateStreamRequest(requests=[request(count=100_000)]))
    with plain_channel(instance.address) as channel:
        never_read = IdServiceStub(channel).GenerateStream(flood)
        eventually(lambda: metric(port, "samegrain_ids_issued_total") > 100_000)
        assert instance.stop() == 0
        never_read.cancel()
    assert idle.ending() == relayed.ending() == ("UNAVAILABLE", "DRAINING")
    assert '"error"' not in instance.log() + forwarder.log()


def load(address, *options, **expected):
    words = "id", "load", "samegrain", "load", "--server", address, "--json"
    return [json.loads(line) for line in samegrain(*words, *options, **expected).stdout.splitlines()]


def test_the_load_command_finds_the_peak_and_then_latencies(launch):
    instances = [launch("idgen"), launch("idgen")]
    addresses = {instance.address for instance in instances}
    with connect(instances[0].address) as sg:
        eventually(lambda: len(sg.members()) == 2)
    peak, steady = load(instances[0].address, "--seconds", 0.3)
    assert set(peak["addresses"]) == addresses and peak["calls"] and not peak["latency_s"]
    assert steady["offered_per_s"] == pytest.approx(0.7 * peak["per_s"])
    assert 0 < steady["latency_s"]["p50"] <= steady["latency_s"]["p99"] <= steady["latency_s"]["max"]
    assert load(instances[0].address, "--instances", 3, status=1) == []


def test_the_load_command_reports_broken_streams_in_its_table_alone(launch):
    instance = launch("idgen", max_id_streams=1)
    words = "id", "load", "samegrain", "load", "--server", instance.address
    done = samegrain(*words, "--streams", 2, "--seconds", 0.5, status=1)
    assert "OVERLOADED" in done.stdout and len(done.stderr.splitlines()) == 1


def test_a_load_test_names_a_server_that_has_no_streams():
    old = grpc.server(ThreadPoolExecutor(1))
    address = f"127.0.0.1:{old.add_insecure_port('127.0.0.1:0')}"
    old.start()
    try:
        with LoadTest([address]) as test, pytest.raises(WrongState, match="give --streams 0"):
            test.run(Load("samegrain", "load", seconds=1))
    finally:
        old.stop(0)


class Faulty(IdService):
    """Always gives the same ID, and for one sequence stalls in the first half of each second."""

    __init__, start, stop, ready = Service.__init__, Service.start, Service.stop, Service.ready
    lock = threading.Lock()

    @rpc_within("")
    def Generate(self, request, call):
        with self.lock:
            time.sleep(0.5 if request.sequence == "stall" and time.monotonic() % 1 < 0.5 else 0)
        return pb.GenerateResponse(ids=[7])


def test_a_load_test_sees_repeats_and_counts_a_stall_against_every_call_in_it(tmp_path):
    with ExitStack() as running:
        store = running.enter_context(SqliteStore(tmp_path / "store.sqlite"))
        settings = ServerSettings(listen="127.0.0.1:0")
        address = running.enter_context(Server("idgen", "one", settings, tmp_path, store, lambda _: [Faulty()])).address
        [outcome] = load(address, "--seconds", 0.2, "--rate", 100, "--streams", 0, status=1)
        assert outcome["repeated"] >= outcome["calls"] - 1 > 0 and not outcome["failed"]
        with LoadTest([address]) as test:
            stalled = test.run(Load("samegrain", "stall", seconds=2, per_s=200))
    # Half of the time is stalled. A caller that waited for each answer would see that in one call of hundreds.
    assert stalled.latency_s["p90"] > 0.2
