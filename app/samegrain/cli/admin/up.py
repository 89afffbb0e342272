"""`samegrain up`: a cluster of processes on loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from samegrain.cli.admin.serve import Config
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
    cores = os.cpu_count() or 1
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
    launch_worker = partial(launch, "worker", 0, f"--cores={max(1, cores // workers)}")
    processes += [launch_worker() for _ in range(workers)]
    roles = ["idgen", "router", "coordinator", *["worker"] * workers]
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(lambda: [process.stdout and process.stdout.readline().strip() for process in processes])
        announced = False
        try:
            while not stop.wait(0.1):
                if announced:  # a worker that dies is replaced, as in a cluster
                    processes[3:] = [worker if worker.poll() is None else launch_worker() for worker in processes[3:]]
                for role, process in zip(roles[: 3 if announced else None], processes, strict=False):
                    if process.poll() is not None:
                        raise Unavailable(f"the {role} has stopped: look above for its last line")
                if not announced and starting.done() and all(starting.result()):
                    announced = True
                    print(starting.result()[2], flush=True)
        finally:
            for group in (processes[3:], processes[2:3], processes[:2]):
                for process in group:
                    process.terminate()
                for process in group:
                    process.wait()
