"""`samegrain bootstrap`."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from samegrain.errors import InvalidInput

app = typer.Typer(help="The steps that the Helm chart runs as jobs. Each is safe to run again.")

START_WAIT_S = 600  # on a first install, the services start at the same time as these jobs

Parsed = TypeVar("Parsed")


@app.command()
def certificates(
    wanted: Annotated[str, typer.Argument(help="JSON: a list of {secret, authority, name, hosts}.")],
    days: Annotated[float, typer.Option(min=0, help="How long each certificate lasts.")] = 365,
) -> None:
    """Fill Secrets with CAs and certificates, and renew those that have under a third of their life left."""
    from samegrain.chart.certificates import Wanted, provide
    from samegrain.chart.secrets import Secrets

    for name in provide(Secrets(), _parse(list[Wanted], wanted), days):
        print(f"issued {name}", flush=True)


@app.command()
def declare(
    declarations: Annotated[str, typer.Argument(help="JSON: {rules, schemas, maps}, as in the chart's values.")],
    config: Annotated[Path | None, typer.Option(envvar="SAMEGRAIN_CONFIG", help="A TOML file of settings.")] = None,
) -> None:
    """Create each declared rule, schema and map once, and revoke the rules that are declared no more.

    It calls SAMEGRAIN_SERVER with SAMEGRAIN_CERTS, and reaches the store with the settings of `samegrain serve idgen`.
    """
    from samegrain.chart.declarations import Declarations, apply
    from samegrain.client import connect
    from samegrain.local.process import open_store, read_config
    from samegrain.rpc.server.settings import ServerSettings, gather
    from samegrain.rpc.transport import retry

    declared = _parse(Declarations, declarations)
    settings = gather(ServerSettings, {}, read_config(config, "idgen") if config else {})

    def attempt() -> None:
        for line in apply(declared, sg, store):
            print(line, flush=True)

    with open_store(settings) as store, connect() as sg:
        retry(attempt, START_WAIT_S)


def _parse(kind: type[Parsed], text: str) -> Parsed:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(f"{'.'.join(map(str, problem['loc'])) or 'the argument'}: {problem['msg']}") from None
