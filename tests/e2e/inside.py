"""Runs in a pod, as `python -c THIS FUNCTION ARGUMENTS`, and prints the result as JSON."""

import json
import sys
import threading
import time
from pathlib import Path
from urllib.request import urlopen

import grpc

from samegrain.client import connect
from samegrain.errors import SamegrainError
from samegrain.proto.v1 import ids_pb2, ids_pb2_grpc


def channel(address, trust, identity=None, options=()):
    own = [Path(identity, file).read_bytes() for file in ("tls.key", "tls.crt")] if identity else []
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(Path(trust, "ca.crt").read_bytes(), *own), options)


def draw_ids():
    """One unbuffered call after another, until a line arrives."""
    stop, ids, failures, longest_s = threading.Event(), [], [], 0.0
    threading.Thread(target=lambda: (sys.stdin.readline(), stop.set()), daemon=True).start()
    with connect() as sg:
        ids += sg.ids.generate("shop", "orders")
        print("started", flush=True)
        while not stop.wait(0.02):
            began_s = time.monotonic()
            try:
                ids += sg.ids.generate("shop", "orders", 5)
            except SamegrainError as error:
                failures.append(f"{error.reason}: {error}")
            longest_s = max(longest_s, time.monotonic() - began_s)
    return {"ids": ids, "failures": failures, "longest_s": longest_s}


def draw_with_a_plain_stub(address):
    stub = ids_pb2_grpc.IdServiceStub(channel(address, "/certs", "/certs", [("grpc.lb_policy_name", "round_robin")]))
    request = ids_pb2.GenerateRequest(schema="shop", sequence="plain")
    return [(time.sleep(0.01), stub.Generate(request, timeout=30).ids[0])[1] for _ in range(200)]


def metrics():
    return urlopen("http://127.0.0.1:7801/metrics").read().decode()


def _answer(opened, path, request=b""):
    try:
        opened.unary_unary(path)(request, timeout=30)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def _knock(address, path, request, right, wrong, options=()):
    ways = {
        "plaintext": grpc.insecure_channel(address),
        "no certificate": channel(address, right, options=options),
        "the right certificate": channel(address, right, right, options),
    }
    if wrong:
        ways["the other CA's certificate"] = channel(address, right, wrong, options)
    return {way: _answer(opened, path, request) for way, opened in ways.items()}


def knock_on_service(address, path, wrong="/certs/etcd"):
    options = [("grpc.ssl_target_name_override", "localhost")]
    return _knock(address, path, b"", "/certs/own", wrong, options)


def knock_on_etcd(address):
    range_of_key_k = b"\n\x01k"
    return _knock(address, "/etcdserverpb.KV/Range", range_of_key_k, "/certs/etcd", "/certs/own")


def knock_on_postgresql(host):
    import psycopg

    def attempt(user="samegrain", identity=None, sslmode="require"):
        own = {"sslcert": f"{identity}/tls.crt", "sslkey": f"{identity}/tls.key"} if identity else {}
        try:
            psycopg.connect(host=host, dbname="samegrain", user=user, sslmode=sslmode, **own).close()
        except psycopg.OperationalError:
            return "UNAVAILABLE"
        return "OK"

    return {
        "plaintext": attempt(sslmode="disable"),
        "no certificate": attempt(),
        "the other CA's certificate": attempt(identity="/certs/own"),
        "the certificate for etcd": attempt(identity="/certs/etcd"),
        "the superuser": attempt("postgres", "/certs/postgresql"),
        "the right certificate": attempt(identity="/certs/postgresql"),
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
