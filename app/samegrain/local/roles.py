"""Which services make up each role. This is the only place where services meet."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from samegrain.installation import CLIENT_ONLY, full_package_needed
from samegrain.rpc.service import Host, Service

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass(frozen=True)
class Role:
    package: str
    summary: str
    offers: tuple[str, ...]
    """Its gRPC services, by name, so that embedded use can find one without importing the rest."""
    build: Callable[[Host, Any], Sequence[Service]]

    def settings(self) -> type[BaseModel]:
        model: type[BaseModel] = import_module(f"samegrain.{self.package}.settings").Settings
        return model


def _idgen(host: Host, settings: Any) -> Sequence[Service]:
    from samegrain.idgen.service import IdService

    return [IdService(host, settings)]


def _router(host: Host, settings: Any) -> Sequence[Service]:
    from samegrain.router.service import RouterService

    return [RouterService(host, settings)]


def _coordinator(host: Host, settings: Any) -> Sequence[Service]:
    from samegrain.er_coordinator.service import services

    return services(host, settings)


def _worker(host: Host, settings: Any) -> Sequence[Service]:
    from samegrain.er_worker.service import Worker

    return [Worker(host, settings)]


ROLES = {
    "idgen": Role("idgen", "Issue IDs.", ("IdService",), _idgen),
    "router": Role("router", "Keep shard maps and route keys.", ("RouterService",), _router),
    "coordinator": Role(
        "er_coordinator", "Run jobs and keep datasets.", ("JobService", "DatasetService", "MatchService"), _coordinator
    ),
    "worker": Role("er_worker", "Compare records for a coordinator.", (), _worker),
}


def instance_name() -> str:
    return f"{os.uname().nodename}-{secrets.token_hex(4)}"


def open_home(home: str | os.PathLike[str] | None) -> Path:
    """It will hold users' records, so it is made private."""
    if CLIENT_ONLY:
        raise full_package_needed("running embedded", "name a cluster with --server, SAMEGRAIN_SERVER or connect()")
    folder = Path(home or os.environ.get("SAMEGRAIN_HOME") or "~/.samegrain").expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


STORE_FILE = "store.sqlite"
