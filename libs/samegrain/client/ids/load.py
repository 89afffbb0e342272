"""A load test of ID instances: their throughput and latency, and whether any ID repeats."""

import asyncio
import math
import multiprocessing
import operator
import random
import signal
import time
from array import array
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any, Self

import grpc

from samegrain.client.ids.shared_stream import SharedStream
from samegrain.errors import Internal, WrongState
from samegrain.proto.v1 import ids_pb2 as pb
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.rpc import status
from samegrain.rpc.client.channels import RotatingCredentials
from samegrain.rpc.client.grpc_transport import Channels

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p99.9": 0.999, "max": 1.0}
WARM_UP_S = 0.3
GRACE_S = 5.0
"""After the last call was due. Those with no answer by then have failed."""
START_S = 60.0
UNIMPLEMENTED = "UNIMPLEMENTED"
MAX_UNDER_WAY = 1000
"""To one instance, at a set rate. Later calls wait their turn, and that counts in their latency."""

Call = Callable[[], Awaitable[pb.GenerateResponse]]


@dataclass(frozen=True)
class Load:
    schema: str
    sequence: str
    seconds: float
    per_s: float | None = None
    """Calls a second to all instances together, at random times. None is as fast as they are answered."""
    callers: int = 64
    """At full speed: the calls under way at once, to each instance."""
    streams: int = 1
    """For each instance, shared by its calls. With none, calls are unary."""


@dataclass(frozen=True)
class Outcome:
    calls: int
    """That were answered."""
    per_s: float
    latency_s: dict[str, float]
    """Of answered calls, from when each was due, by percentile. Empty at full speed, where none has a due time."""
    failed: dict[str, int]
    """By reason."""
    repeated: int
    """IDs that this test had been given before."""


@dataclass
class _Sample:
    """What one process saw."""

    ids: "array[int]" = field(default_factory=lambda: array("q"))
    latencies_s: "array[float]" = field(default_factory=lambda: array("d"))
    failed: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0


class LoadTest:
    """One process calls each address, since a Python caller needs most of a core to fill an instance."""

    def __init__(self, addresses: Sequence[str], certs: Path | None = None) -> None:
        self._addresses, self._certs = addresses, certs
        self._ids, self._repeated = array("q"), 0
        spawn = multiprocessing.get_context("spawn")
        self._pool = spawn.Pool(len(addresses), _prepare, [spawn.Barrier(len(addresses))])

    def run(self, load: Load) -> Outcome:
        share = replace(load, per_s=load.per_s and load.per_s / len(self._addresses))
        running = self._pool.map_async(partial(_drive, share, self._certs), self._addresses, chunksize=1)
        try:
            samples = running.get(START_S + load.seconds + GRACE_S)
        except multiprocessing.TimeoutError:
            raise Internal("a process of the load test died or hung") from None
        self._ids = ids = array("q", sorted(chain(self._ids, *(sample.ids for sample in samples))))
        earlier, self._repeated = self._repeated, sum(map(operator.eq, ids, islice(ids, 1, None)))
        latencies_s = sorted(chain.from_iterable(sample.latencies_s for sample in samples))
        ranks = {name: math.ceil(part * len(latencies_s)) for name, part in PERCENTILES.items()}
        return Outcome(
            calls=len(latencies_s),
            per_s=len(latencies_s) / max(sample.seconds for sample in samples),
            latency_s={name: latencies_s[rank - 1] for name, rank in ranks.items() if rank and load.per_s},
            failed=dict(sum((sample.failed for sample in samples), Counter[str]())),
            repeated=self._repeated - earlier,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.terminate()


_barrier: Any = None
_runner = asyncio.Runner()  # one loop for all runs, since gRPC still calls back on a loop after its channel closes


def _prepare(barrier: Any) -> None:
    global _barrier
    _barrier = barrier
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends this process


def _drive(load: Load, certs: Path | None, address: str) -> _Sample:
    channels = Channels(RotatingCredentials(certs) if certs else None)
    request, metadata = (
        pb.GenerateRequest(schema=load.schema, sequence=load.sequence),
        channels.credentials_for(address),
    )

    async def drive() -> _Sample:
        async with channels.to(address).for_asyncio() as channel:
            stub: Any = IdServiceStub(channel)  # type: ignore[arg-type]
            streams = [SharedStream(partial(stub.GenerateStream, metadata=metadata)) for _ in range(load.streams)]
            methods = [stream.generate for stream in streams] or [partial(stub.Generate, metadata=metadata)]
            calls = cycle([partial(method, request) for method in methods])
            warm_up = await _measure(calls, address, replace(load, seconds=WARM_UP_S))
            if warm_up.failed[UNIMPLEMENTED]:
                raise WrongState(f"{address} has no GenerateStream: upgrade it, or give --streams 0", UNIMPLEMENTED)
            sample = await _measure(calls, address, load)
            sample.ids += warm_up.ids
            return sample

    _barrier.wait()
    return _runner.run(drive())


async def _measure(calls: Iterator[Call], address: str, load: Load) -> _Sample:
    sample, began_s = _Sample(), time.monotonic()
    schedule = _schedule(began_s, began_s + load.seconds, load.per_s)
    most = MAX_UNDER_WAY if load.per_s else load.callers
    under_way: dict[asyncio.Future[pb.GenerateResponse], float] = {}  # when each was due
    one_ended, unsent = asyncio.Event(), 0

    def record(call: asyncio.Future[pb.GenerateResponse]) -> None:
        if (due_s := under_way.pop(call, None)) is None:
            return
        try:
            sample.ids.extend(call.result().ids)
            sample.latencies_s.append(time.monotonic() - due_s)
        except grpc.RpcError as failure:
            missing = failure.code() is grpc.StatusCode.UNIMPLEMENTED
            sample.failed[UNIMPLEMENTED if missing else status.translate(failure, address).reason] += 1
        one_ended.set()

    async def until_fewer_than(count: int) -> None:
        while len(under_way) >= count:
            one_ended.clear()
            await one_ended.wait()

    with suppress(TimeoutError):
        async with asyncio.timeout(load.seconds + GRACE_S):
            for due_s in schedule:
                unsent = 1
                if (wait_s := due_s - time.monotonic()) > 0:
                    await asyncio.sleep(wait_s)
                await until_fewer_than(most)
                call, unsent = asyncio.ensure_future(next(calls)()), 0
                under_way[call] = due_s
                call.add_done_callback(record)
            await until_fewer_than(1)
    sample.seconds = max(time.monotonic() - began_s, load.seconds)
    sample.failed["UNANSWERED"] = len(under_way) + unsent + sum(1 for _ in schedule)
    while under_way:
        under_way.popitem()[0].cancel()
    return sample


def _schedule(began_s: float, ends_s: float, per_s: float | None) -> Iterator[float]:
    """When each call is due. At a set rate that does not depend on the answers, so a stall delays every call in it."""
    due_s = began_s
    while (due_s := due_s + random.expovariate(per_s) if per_s else time.monotonic()) < ends_s:
        yield due_s
