"""One role as a process of its own."""

import signal
import sys
import threading
import time
import tomllib
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from samegrain.errors import InvalidInput, Unavailable
from samegrain.local.roles import ROLES, STORE_FILE, instance_name, open_home
from samegrain.logs import log
from samegrain.rpc.client.channels import dial
from samegrain.rpc.server.server import Server
from samegrain.rpc.server.settings import ServerSettings, gather
from samegrain.rpc.telemetry import logs
from samegrain.store import Store

SWITCH_S = 0.0002
"""A call lets go of the GIL many times. Beside a busy thread it would wait Python's usual 5 ms to get it back."""


def read_config(path: Path, role: str) -> dict[str, Any]:
    """Top-level keys are for every role that has them, and a table such as [worker] is for that role alone."""
    try:
        found = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}", "INVALID_SETTINGS") from None
    tables = {name: found.pop(name) for name in ROLES if isinstance(found.get(name), dict)}
    own = tables.get(role, {})
    unknown = found.keys() - {name for each in ROLES.values() for name in each.settings().model_fields}
    unknown |= own.keys() - ROLES[role].settings().model_fields.keys()
    if unknown := unknown - ServerSettings.model_fields.keys():
        raise InvalidInput(
            f"{path} has an unknown setting {min(unknown)!r}: see `samegrain serve {role} --help`", "INVALID_SETTINGS"
        )
    return {**found, **own}


def open_store(settings: ServerSettings) -> Store:
    if not settings.etcd:
        from samegrain.store.sqlite import SqliteStore

        return SqliteStore(open_home(settings.home) / STORE_FILE)
    from samegrain.store.etcd import EtcdStore

    return EtcdStore(
        settings.etcd,
        prefix=settings.etcd_prefix,
        user=settings.etcd_user,
        password=settings.etcd_password.get_secret_value() if settings.etcd_password else None,
        dial=lambda endpoint, options: dial([endpoint], options, settings.store_certs),
    )


class Stop:
    """Requested by SIGTERM or Ctrl-C and, if `supervised`, by standard input closing."""

    def __init__(self, supervised: bool = False) -> None:
        self._requested = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._request)
        if supervised:
            threading.Thread(target=self._await_supervisor, name="supervisor", daemon=True).start()

    def _request(self, *_: object) -> None:
        self._requested = True

    def _await_supervisor(self) -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as pipe:  # unbuffered: holds no lock at exit
            pipe.read()
        self._request()

    def wait(self, seconds: float) -> bool:
        """There is no waiting for ever: a signal that lands on another thread does not wake this one."""
        time.sleep(seconds)
        return self._requested


def _await_store(store: Store, wait_s: float, stop: Stop) -> bool:
    """False if told to stop first."""
    deadline_s = time.monotonic() + wait_s
    while True:
        try:
            store.get("any")
        except Unavailable as error:
            if time.monotonic() >= deadline_s:
                raise
            log.warning("waiting for the store", cause=str(error))
            if stop.wait(0.5):
                return False
        else:
            return True


def serve(name: str, flags: Mapping[str, Any], config: Path | None) -> None:
    """Print the address once the service is ready, and serve until told to stop."""
    role, file = ROLES[name], read_config(config, name) if config else {}
    uses_store = bool(role.offers)  # a worker only dials a coordinator, whatever a shared file says of the store
    common = gather(ServerSettings, flags if uses_store else {**flags, "etcd": []}, file)
    own = gather(role.settings(), flags, file)
    if uses_store and bool(common.etcd) == common.sqlite:
        raise InvalidInput(
            "name one store: --etcd for a cluster, or --sqlite if every service runs on this machine, in one home",
            "INVALID_SETTINGS",
        )
    instance, stop = instance_name(), Stop(common.supervised)
    sys.setswitchinterval(SWITCH_S)
    logs.configure(common.log_level, role=name, instance=instance)
    with open_store(common) if uses_store else nullcontext() as store:
        if store and not _await_store(store, common.store_wait_s, stop):
            return
        with Server(
            name, instance, common, open_home(common.home), store, lambda host: role.build(host, own)
        ) as server:
            while not server.ready():
                if stop.wait(0.02):
                    return
            print(server.address, flush=True)
            while not stop.wait(0.1):
                pass
