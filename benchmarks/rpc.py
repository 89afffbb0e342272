"""What the interceptor adds to a call, how it takes overload, and how fast a change of rules arrives."""

import collections
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.harness import SMALL, benchmark, best_s, duration
from samegrain.client import Client, connect
from samegrain.errors import PermissionDenied
from samegrain.proto.v1 import cluster_pb2, router_pb2
from samegrain.rpc.client.channels import Credentials
from tests.support.etcd import Etcd
from tests.support.services import eventually, serve
from tests.support.tls import Certs

EMPTY = "/samegrain.proto.v1.ClusterService/ListMembers"
HEAVY = "/samegrain.proto.v1.RouterService/RouteBatch"


def serve_bare(certs):
    """The same reply over the same TLS, from gRPC with no interceptor."""
    reply = cluster_pb2.ListMembersResponse(instance="bare", members=[{"instance": "bare", "address": "127.0.0.1:0"}])
    handler = grpc.unary_unary_rpc_method_handler(
        lambda request, context: reply, cluster_pb2.ListMembersRequest.FromString, type(reply).SerializeToString
    )
    _, service, method = EMPTY.split("/")
    server = grpc.server(ThreadPoolExecutor(16), [grpc.method_handlers_generic_handler(service, {method: handler})])
    tls = Credentials.read(certs)
    port = server.add_secure_port(
        "127.0.0.1:0", grpc.ssl_server_credentials([(tls.key, tls.certificate)], tls.ca, True)
    )
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()


def overhead(table, certs, address):
    command = [sys.executable, "-m", "benchmarks.rpc", "--bare", certs.service("router")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bare:
        user, calls = Credentials.read(certs.user("user")), 200
        sides = [certs.channel(at, user).unary_unary(EMPTY) for at in (address, bare.stdout.readline().strip())]
        rounds = [
            [best_s(lambda call=call: [call(b"") for _ in range(calls)], 1) / calls for call in sides]
            for _ in range(3 if SMALL else 60)
        ]
    ours_s, bare_s = map(statistics.median, zip(*rounds, strict=True))
    added = ours_s / bare_s - 1
    what = "empty call under mutual TLS and a rule"
    table.row(what, f"{duration(ours_s)} ({added:+.0%})", f"bare gRPC {duration(bare_s)}", "+15%", added <= 0.15)


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def overload(table, certs, router, admin):
    admin.router.create("load", ["a", "b", "c"], strategy="ring", hash="sha256")
    request = router_pb2.RouteBatchRequest(map="load", keys=[f"key-{n}" for n in range(5000)]).SerializeToString()
    call = certs.channel(router.address, Credentials.read(certs.user("admin"))).unary_unary(HEAVY)
    call_s = best_s(lambda: [call(request) for _ in range(20)]) / 20
    codes, memory, seconds = collections.Counter(), [], 3 if SMALL else 60
    lock = threading.Lock()

    def count(future):
        with lock:
            codes[future.code().name] += 1

    began_s, sent = time.monotonic(), 0
    while (elapsed_s := time.monotonic() - began_s) < seconds:
        while sent < 10 * elapsed_s / call_s:
            call.future(request, timeout=20).add_done_callback(count)
            sent += 1
        memory.append(resident_mb(router.process.pid))
        time.sleep(0.005)
    eventually(lambda: codes.total() == sent)
    thirds = [max(memory[n * len(memory) // 3 : (n + 1) * len(memory) // 3]) for n in range(3)]
    what = f"ten times its load ({sent / seconds:,.0f} calls/s for {seconds} s): peak memory in each third"
    table.row(what, ", ".join(f"{mb:.0f} MB" for mb in thirds), "", "flat", thirds[2] < 1.1 * thirds[1])
    table.row("how those calls ended", ", ".join(f"{count:,} {code}" for code, count in codes.most_common()))
    after_s = best_s(lambda: [call(request) for _ in range(20)]) / 20
    table.row("a call afterwards", duration(after_s), f"before {duration(call_s)}", "recovers", after_s < 1.5 * call_s)


def revocation(table, admin, user):
    def refused():
        try:
            user.acl.rules()
        except PermissionDenied:
            return True
        return False

    times = []
    for _ in range(10):
        admin.acl.allow("user", "describe", "rules")
        eventually(lambda: not refused())
        began_s = time.monotonic()
        admin.acl.delete("user", "describe", "rules")
        while not refused() and time.monotonic() < began_s + 10:
            pass
        times.append(time.monotonic() - began_s)
    table.time("a deleted rule takes effect on another instance, through etcd (worst of 10)", max(times), 2)


def main():
    with benchmark("The RPC layer") as (table, scratch), Etcd() as etcd:
        certs = Certs(scratch / "certs")
        flags = {"certs": certs.service("router"), "superuser": "admin", "etcd": etcd.endpoints}
        with (
            serve("router", **flags) as first,
            connect(first.address, certs=certs.user("admin")) as admin,
            connect(first.address, certs=certs.user("user")) as user,
        ):
            admin = Client(admin.transport.at(first.address))
            admin.acl.allow("user", "route", "maps")
            overhead(table, certs, first.address)
            overload(table, certs, first, admin)
            with serve("router", **flags) as second:
                revocation(table, admin, Client(user.transport.at(second.address)))


if __name__ == "__main__":
    serve_bare(Path(sys.argv[2])) if "--bare" in sys.argv else main()
