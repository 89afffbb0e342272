"""Gives a command its client: embedded, unless --server names a cluster."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from samegrain.errors import InvalidInput

_SERVER = typer.Option(envvar="SAMEGRAIN_SERVER", metavar="HOST:PORT", help="A cluster. Without it, run embedded.")
_CERTS = typer.Option(envvar="SAMEGRAIN_CERTS", metavar="FOLDER", help="Holds ca.crt, tls.crt and tls.key.")
_CONNECTION = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    for name, annotation in [("server", Annotated[str | None, _SERVER]), ("certs", Annotated[Path | None, _CERTS])]
]


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Fill the command's first parameter with a client, and add the options that say to what.

    The other parameters' annotations must be real objects: no `from __future__ import annotations`.
    """

    def run(*, server: str | None, certs: Path | None, **arguments: Any) -> None:
        from samegrain.client import connect
        from samegrain.local import start
        from samegrain.local.roles import open_home

        with connect(server, certs=certs) if server else start(open_home(None)) as sg:
            try:
                command(sg, **arguments)
            except UnicodeEncodeError as error:  # a file's name may be any bytes, but protobuf takes only text
                if error.encoding != "utf-8":
                    raise
                raise InvalidInput("an argument is not valid UTF-8 text") from None

    parameters = [*list(inspect.signature(command).parameters.values())[1:], *_CONNECTION]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run
