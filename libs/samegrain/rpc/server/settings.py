"""The settings that every service has, and how any settings are gathered and checked."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_origin

from pydantic import BaseModel, Field, SecretStr, ValidationError, model_validator

from samegrain.errors import InvalidInput

Model = TypeVar("Model", bound=BaseModel)


class ServerSettings(BaseModel, defer_build=True):
    listen: str = Field("127.0.0.1:7800", description="HOST:PORT for gRPC; port 0 picks a free one")
    advertise: str | None = Field(None, description="HOST:PORT at which other members reach this one")
    metrics_listen: str | None = Field(None, description="HOST:PORT for /metrics, /livez and /readyz over HTTP")
    certs: Path | None = Field(None, description="folder with ca.crt, tls.crt and tls.key: turns on mutual TLS")
    insecure: bool = Field(False, description="without TLS, let anyone who can connect do anything, on any address")
    superuser: list[str] = Field([], description="principals that need no rule")
    home: Path | None = Field(None, description="folder for local state (default ~/.samegrain)")
    etcd: list[str] = Field([], description="etcd's HOST:PORTs")
    sqlite: bool = Field(False, description="in place of etcd, share the home folder's store with this machine alone")
    etcd_prefix: str = Field("samegrain/", description="the prefix of every key in etcd")
    store_certs: Path | None = Field(None, description="folder with the certificates for etcd, from a CA of its own")
    etcd_user: str | None = Field(None, description="etcd user name")
    etcd_password: SecretStr | None = Field(None, description="that user's password")
    store_wait_s: float = Field(0, ge=0, description="at start, how long to wait for a store that does not answer")
    member_ttl_s: int = Field(5, ge=2, description="how long a dead process stays listed")
    rules_max_age_s: float = Field(60, gt=0, description="refuse calls after this long cut off from the store")
    max_calls: int = Field(128, ge=1, description="calls being answered at once")
    max_queued_calls: int = Field(512, ge=1, description="besides those, calls that may wait for a dataset's leader")
    max_streams: int = Field(1024, ge=1, description="streams open at once")
    max_id_streams: int = Field(256, ge=1, description="besides those, GenerateStream calls open at once")
    id_stream_idle_s: float = Field(60, gt=0, description="end a GenerateStream that has been idle for this long")
    upload_wait_s: float = Field(60, gt=0, description="end an upload that has sent nothing for this long")
    drain_delay_s: float = Field(0, ge=0, description="after SIGTERM, how long to go on serving while not ready")
    drain_grace_s: float = Field(10, ge=0, description="then how long calls in progress may take")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="debug logs every call")
    otlp_endpoint: str | None = Field(None, description="URL of an OpenTelemetry collector's gRPC port, for traces")
    supervised: bool = Field(False, description="drain and stop when standard input closes")

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        from samegrain.rpc.client.channels import is_loopback

        if not (self.certs or self.insecure or is_loopback(self.listen)):
            raise ValueError(
                f"refusing to listen on {self.listen} without TLS: give --certs (see `samegrain certs`), "
                "or --insecure to let anyone who can connect do anything"
            )
        if not (self.store_certs or self.insecure or all(map(is_loopback, self.etcd))):
            raise ValueError("refusing to reach etcd beyond loopback without TLS: give --store-certs, or --insecure")
        return self


def variable(name: str) -> str:
    return f"SAMEGRAIN_{name.upper()}"


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def gather(model: type[Model], flags: Mapping[str, Any], file: Mapping[str, Any]) -> Model:
    """Flags outrank the environment, which outranks the file. A list may be given as text with commas."""
    values = {}
    for name, field in model.model_fields.items():
        sources = (flags.get(name), os.environ.get(variable(name)) or None, file.get(name))
        value = next((value for value in sources if value is not None), None)
        if isinstance(value, str) and get_origin(field.annotation) in (list, tuple):
            value = [item.strip() for item in value.split(",") if item.strip()]
        if value is not None:
            values[name] = value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # pydantic's own text would repeat the values, secrets among them.
        problems = [
            "".join(f"{flag(str(name))}: " for name in problem["loc"][:1])
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
        raise InvalidInput("; ".join(problems), "INVALID_SETTINGS") from None
