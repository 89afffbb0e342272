"""`samegrain up`: a cluster of processes on loopback."""

import select
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from samegrain.cli.admin.serve import Config
from samegrain.cores import usable_cores
from samegrain.errors import Unavailable
from samegrain.local.process import Stop, read_config
from samegrain.rpc.server.settings import ServerSettings, gather

MAX_WORKERS = 256


def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")] = 7800,
    workers: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_WORKERS, help="Worker processes, sharing the cores (default: one a core)."),
    ] = None,
    certs: Annotated[Path | None, typer.Option(help="The folder of `certs init`: turns on mutual TLS.")] = None,
    config: Config = None,
) -> None:
    """Run every service as its own process, print the address to give as --server, and stop on Ctrl-C."""
    cores = usable_cores()
    workers = workers or cores
    on_etcd = bool(
        gather(ServerSettings, {"listen": "127.0.0.1:0"}, read_config(config, "idgen") if config else {}).etcd
    )

    def launch(role: str, port: int = 0, *more: str) -> "subprocess.Popen[str]":
        flags = ["--supervised", f"--listen=127.0.0.1:{port}", *more]
        flags += [] if on_etcd else ["--sqlite"]
        flags += [f"--config={config}"] if config else []
        flags += [f"--certs={certs / 'services' / role}", "--superuser=admin"] if certs else []
        command = [sys.executable, "-m", "samegrain.cli", "serve", role, *flags]
        # In sessions of their own, so that Ctrl-C reaches only us, and they stop in order.
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )

    stop = Stop()
    # The coordinator has the port, since its calls are the heavy ones to forward.
    processes = [launch("idgen"), launch("router"), launch("coordinator", port)]
    roles, addresses = ["idgen", "router", "coordinator"], dict[int, str]()

    def launch_worker() -> "subprocess.Popen[str]":
        return launch("worker", 0, f"--cores={max(1, cores // workers)}", f"--join={addresses[0]}")

    try:
        while len(addresses) < len(processes):
            if stop.wait(0.02):
                return
            _check_running(roles, processes)
            for number, process in enumerate(processes):
                if number not in addresses and (address := _printed(process)):
                    addresses[number] = address
            if 0 in addresses and len(processes) == 3:  # workers join through the first service to start
                processes += [launch_worker() for _ in range(workers)]
                roles += ["worker"] * workers
        print(addresses[2], flush=True)
        while not stop.wait(0.1):
            _check_running(roles[:3], processes)
            # A worker that dies is replaced, as in a cluster.
            processes[3:] = [worker if worker.poll() is None else launch_worker() for worker in processes[3:]]
    finally:
        for group in (processes[3:], processes[2:3], processes[:2]):
            for process in group:
                process.terminate()
            for process in group:
                process.wait()


def _check_running(roles: list[str], processes: "list[subprocess.Popen[str]]") -> None:
    for role, process in zip(roles, processes, strict=False):
        if process.poll() is not None:
            raise Unavailable(f"the {role} has stopped: look above for its last line")


def _printed(process: "subprocess.Popen[str]") -> str:
    """The address that a service prints when it is ready, or nothing yet."""
    assert process.stdout
    return process.stdout.readline().strip() if select.select([process.stdout], [], [], 0)[0] else ""
