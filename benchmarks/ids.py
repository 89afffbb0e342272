"""IDs beside snowflake-id and sonyflake-turbo, a call beside an empty gRPC call, and a stream beside calls."""

import asyncio
import os
import subprocess
import sys
import timeit
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from benchmarks.harness import PEER_PYTHON, SAMEGRAIN, SMALL, Table, benchmark, best_s, duration, run
from samegrain.client import Client, connect
from samegrain.client.ids.load import WARM_UP_S, Load, LoadTest, Outcome
from samegrain.client.ids.sequence import AsyncSequence
from samegrain.local import start
from samegrain.proto.v1.ids_pb2 import GenerateRequest
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.rpc.auth.tokens import token_metadata
from tests.support.etcd import Etcd
from tests.support.services import Running, serve

MILLION = 1_000_000
DRAWS = 100_000 if SMALL else 3 * MILLION
CALLS = 300 if SMALL else 5_000
LOAD_S = 0.5 if SMALL else 6.0
# A sequence that has been idle can borrow a second, which is 131 million IDs. These calls use that up first.
BURST_CALLS, SUSTAINED_CALLS = (5, 5) if SMALL else (600, 300)
REQUEST = GenerateRequest(schema="shop", sequence="orders")

EMPTY_SERVER = """
import sys, grpc
from concurrent.futures import ThreadPoolExecutor
server = grpc.server(ThreadPoolExecutor(16))
handlers = {"Generate": grpc.unary_unary_rpc_method_handler(lambda request, context: b"")}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("samegrain.proto.v1.IdService", handlers)])
print(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", flush=True)
server.start()
sys.stdin.read()
"""


def peer_s(setup: str, statement: str, number: int) -> float:
    script = f"import timeit; print(min(timeit.repeat({statement!r}, {setup!r}, number={number}, repeat=5)))"
    return float(subprocess.check_output([PEER_PYTHON, "-c", script])) / number


def buffered(table: Table, clients: dict[str, Client]) -> None:
    snowflake_s = peer_s("from snowflake import SnowflakeGenerator; ids = SnowflakeGenerator(1)", "next(ids)", DRAWS)
    # Its best: so many machine IDs that it never sleeps, and whichever size of batch makes a million soonest.
    setup = "from sonyflake_turbo import SonyFlake; ids = SonyFlake(*range(65536))"
    sonyflake_s = min(peer_s(setup, f"ids({size})", MILLION // size) * MILLION / size for size in (1_000, MILLION))
    for where, sg in clients.items():
        ids = sg.ids.sequence("shop", where)
        next_s = min(timeit.repeat("next(ids)", globals={"ids": ids}, number=DRAWS, repeat=5)) / DRAWS
        table.versus(f"`next()`, {where}, refills included", next_s, "snowflake-id", snowflake_s, 2)

        async def draw(sequence: AsyncSequence) -> None:
            for _ in range(DRAWS // 10):
                await anext(sequence)

        table.time(
            f"`await anext()`, {where}", best_s(lambda ids=ids: asyncio.run(draw(AsyncSequence(ids)))) * 10 / DRAWS
        )
        table.time(f"`take(1000)`, {where}", best_s(partial(ids.take, 1000), 50))
        take = partial(ids.take, MILLION)
        table.versus(f"`take(1_000_000)`, {where}, burst", best_s(take, 5), "sonyflake-turbo", sonyflake_s, 2)
        timeit.timeit(take, number=BURST_CALLS)
        sustained_s = timeit.timeit(take, number=SUSTAINED_CALLS) / SUSTAINED_CALLS
        table.versus(f"`take(1_000_000)`, {where}, sustained", sustained_s, "sonyflake-turbo", sonyflake_s, 2)


def plain_call(address: str):
    call = partial(IdServiceStub(grpc.insecure_channel(address)).Generate, REQUEST, metadata=token_metadata(address))
    call()
    return call


@contextmanager
def empty_server():
    with subprocess.Popen(
        [sys.executable, "-c", EMPTY_SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        yield server.stdout.readline().decode().strip()


def unbuffered(table: Table, sg: Client, address: str) -> None:
    with empty_server() as empty:
        calls = [plain_call(empty), plain_call(address), partial(sg.ids.generate, "shop", "orders")]
        # In turns, so that a change in the machine's mood falls on all three alike.
        turns = [[timeit.repeat(call, number=1, repeat=CALLS // 10) for call in calls] for _ in range(10)]
    empty_s, *ours_s = np.concatenate(turns, axis=1)
    for how, times_s in zip(["plain stub", "`ids.generate`"], ours_s, strict=True):
        ratio = np.median(times_s) / np.median(empty_s)
        ours, peer = f"{duration(np.median(times_s))} ({ratio:.2f} of it)", f"empty call {duration(np.median(empty_s))}"
        table.row(f"one ID unbuffered, {how}, median", ours, peer, "within 1.3", ratio <= 1.3)
        table.time(f"one ID unbuffered, {how}, p99", np.percentile(times_s, 99), 1e-3)
    listed = partial(
        IdServiceStub(grpc.insecure_channel(address)).Generate,
        GenerateRequest(schema="shop", sequence="list", count=100_000),
        metadata=token_metadata(address),
    )
    table.time("100,000 IDs as a plain list", best_s(listed))


def cpu_s(instances: list[Running]) -> float:
    stats = [Path(f"/proc/{each.process.pid}/stat").read_text().rpartition(")")[2].split() for each in instances]
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def checked(test: LoadTest, load: Load) -> Outcome:
    outcome = test.run(load)
    if outcome.failed or outcome.repeated:
        sys.exit(f"{load} gave {outcome}")
    return outcome


def peak_and_p99(test: LoadTest, callers: int, streams: int) -> tuple[float, float]:
    """Calls a second, and the latency at 70% of that."""
    load = Load("shop", "orders", LOAD_S, callers=callers, streams=streams)
    peak_per_s = checked(test, load).per_s
    return peak_per_s, checked(test, replace(load, per_s=0.7 * peak_per_s)).latency_s["p99"]


def under_load(table: Table, instances: list[Running], add_instance) -> None:
    with empty_server() as empty, LoadTest([empty]) as test:
        empty_per_s, empty_p99_s = peak_and_p99(test, callers=16, streams=0)
    with LoadTest([instances[0].address]) as test:
        unary_per_s, p99_s = peak_and_p99(test, callers=16, streams=0)
        table.row("peak, Generate, 16 callers", f"{unary_per_s:,.0f} calls/s", f"empty call {empty_per_s:,.0f} calls/s")
        table.row("p99 at 70% of it", duration(p99_s), f"empty call {duration(empty_p99_s)}")
        for callers, streams in [(16, 16), (16, 1), (64, 1)]:
            per_s, p99_s = peak_and_p99(test, callers, streams)
            ratio, shared = per_s / unary_per_s, streams == 1
            what = f"peak, GenerateStream, {callers} callers {'on one stream' if shared else 'with a stream each'}"
            ours, peer = f"{per_s:,.0f} calls/s ({ratio:.1f}x)", f"Generate {unary_per_s:,.0f} calls/s"
            table.row(what, ours, peer, "2x" if shared else "", ratio >= 2 or not shared)
            table.time("p99 at 70% of it", p99_s, 6e-3)
    costs_s = []
    for count in (1, 2, 3):
        if count > len(instances):
            add_instance()
        # The same rate for each instance, since a busier process pays less for each wake-up.
        load = Load("shop", "orders", LOAD_S, per_s=0.15 * unary_per_s * count, streams=0)
        with LoadTest([each.address for each in instances]) as test:
            before_s, outcome = cpu_s(instances), checked(test, load)
            costs_s.append((cpu_s(instances) - before_s) / (outcome.per_s * (WARM_UP_S + LOAD_S)))
        flat = costs_s[-1] <= 1.15 * costs_s[0]
        table.row(f"server CPU a Generate, {count} instance(s)", duration(costs_s[-1]), "", "within 15% of one", flat)


def commands(table: Table, address: str) -> None:
    for where, options in {"embedded": [], "gRPC": ["--server", address]}.items():
        draw = [SAMEGRAIN, "id", "next", "shop", "orders", *options]
        table.time(f"`id next`, whole process, {where}", run(*draw, repeats=3).seconds, 0.8)
        table.time(f"`id next -n 1000000`, whole process, {where}", run(*draw, "-n", MILLION).seconds)


def main() -> None:
    with benchmark("IDs") as (table, _), ExitStack() as running:
        etcd, instances = running.enter_context(Etcd()), []

        def add_instance() -> str:
            instances.append(running.enter_context(serve("idgen", etcd=etcd.endpoints, log_level="error")))
            return instances[-1].address

        address = add_instance()
        with start() as embedded, connect(address) as remote:
            for sg in (embedded, remote):
                sg.ids.create_schema("shop")
            unbuffered(table, remote, address)
            buffered(table, {"embedded": embedded, "gRPC": remote})
        commands(table, address)
        under_load(table, instances, add_instance)


if __name__ == "__main__":
    main()
