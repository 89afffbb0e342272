"""Every service in one process, on SQLite. Nothing listens on the network."""

import atexit
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from samegrain.client import Client, connect
from samegrain.errors import InvalidInput
from samegrain.local.roles import ROLES, STORE_FILE, instance_name, open_home
from samegrain.logs import LOGGER
from samegrain.rpc.client.in_process import InProcessTransport
from samegrain.rpc.service import Host, Service
from samegrain.rpc.transport import Transport

LOGGER.addHandler(logging.NullHandler())  # silent unless the program configures logging


class _Services:
    """Starts each role when it is first called, so that drawing an ID does not load the matching engine."""

    def __init__(self, home: Path, settings: Mapping[str, Any]) -> None:
        self._home, self._settings = home, settings

    def begin(self, transport: Transport) -> Callable[[str], Service]:
        from samegrain.store.sqlite import SqliteStore

        self._running: dict[str, Service] = {}
        self._undo, self._pid = ExitStack(), os.getpid()
        self._host = Host(instance_name(), "", self._home, SqliteStore(self._home / STORE_FILE), transport)
        self._undo.callback(self._host.store.close)
        return self._find

    def _find(self, full_name: str) -> Service:
        name = full_name.rpartition(".")[2]
        if name not in self._running:
            for service in self._build(name):
                service.start()
                self._undo.callback(service.stop)
                if service.descriptor:
                    self._running[service.descriptor.name] = service
        return self._running[name]

    def _build(self, name: str) -> list[Service]:
        from samegrain.rpc.server.settings import gather

        if name == "AccessService":
            from samegrain.rpc.auth.service import AccessService

            return [AccessService(self._host.store)]
        role = next(role for role in ROLES.values() if name in role.offers)
        return list(role.build(self._host, gather(role.settings(), self._settings, {})))

    def end(self) -> None:
        if self._pid == os.getpid():
            self._undo.close()


def start(home: str | os.PathLike[str] | None = None, **settings: object) -> Client:
    """The same client as `connect` gives, on services that run in this process.

    State lives in `home` (default SAMEGRAIN_HOME, or ~/.samegrain), which processes may share. `settings` are
    those of `samegrain serve`, with underscores. If SAMEGRAIN_SERVER names a cluster and no `home` is given, this
    connects to the cluster instead, as the commands do.
    """
    if home is None and (server := os.environ.get("SAMEGRAIN_SERVER")):
        if settings:
            raise InvalidInput(
                f"SAMEGRAIN_SERVER names the cluster at {server}, which has its own {min(settings)!r}: "
                "leave the setting out, or give start() a home to run embedded",
                "INVALID_SETTINGS",
            )
        return connect(server)
    if settings and (unknown := settings.keys() - {n for role in ROLES.values() for n in role.settings().model_fields}):
        raise InvalidInput(f"unknown setting {min(unknown)!r}: see `samegrain serve ROLE --help`", "INVALID_SETTINGS")
    services = _Services(open_home(home), settings)

    def end() -> None:
        atexit.unregister(client.close)
        services.end()

    def begin(transport: Transport) -> Callable[[str], Service]:
        atexit.register(client.close)
        return services.begin(transport)

    client = Client(InProcessTransport(begin, end))
    return client
