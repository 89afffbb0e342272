"""`samegrain certs`."""

from pathlib import Path
from typing import Annotated

import typer

from samegrain.errors import AlreadyExists, InvalidInput
from samegrain.rpc.certificates import Authority, write_credentials
from samegrain.rpc.identity import ROLES

app = typer.Typer(help="Make a CA and certificates for a first install.")

Folder = Annotated[Path, typer.Option("--dir", help="The CA's folder.")]
Days = Annotated[int, typer.Option(min=1, max=3650, help="How long certificates last.")]
Hosts = Annotated[list[str] | None, typer.Option("--host", help="A further name or IP that plain stubs will dial.")]
DEFAULT_FOLDER = Path("certs")
FIRST_USER = "admin"


@app.command()
def init(folder: Folder = DEFAULT_FOLDER, hosts: Hosts = None, days: Days = 365) -> None:
    """Make a CA, a certificate for each service, and one for the user `admin`."""
    if (folder / "ca.key").exists() or (folder / "ca.crt").exists():
        raise AlreadyExists(f"{folder} already holds a CA: use `certs renew` or `certs client`, or another --dir")
    Authority.create().write(folder)
    renew(folder, hosts, days)
    client(FIRST_USER, folder, days)


@app.command()
def renew(folder: Folder = DEFAULT_FOLDER, hosts: Hosts = None, days: Days = 365) -> None:
    """Replace the services' certificates. Running services take them up within seconds."""
    authority = Authority.read(folder)
    for role in ROLES:
        write_credentials(authority.issue_service(role, days, hosts or ()), folder / "services" / role)
        print(folder / "services" / role)


@app.command()
def client(name: str, folder: Folder = DEFAULT_FOLDER, days: Days = 365) -> None:
    """Make or replace the certificate of the principal NAME, and print the folder to pass as --certs."""
    if Path(name).name != name or name == "..":
        raise InvalidInput(f"{name!r} cannot be the name of a folder: choose one without slashes")
    write_credentials(Authority.read(folder).issue_user(name, days), folder / "clients" / name)
    print(folder / "clients" / name)
