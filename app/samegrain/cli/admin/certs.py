"""`samegrain certs`."""

from pathlib import Path
from typing import Annotated

import typer

from samegrain.errors import AlreadyExists, InvalidInput
from samegrain.rpc.auth.certificates import Authority, hosts_of, write_credentials
from samegrain.rpc.auth.identity import ROLES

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
    authority = Authority.create()
    _issue_to_services(authority, folder, hosts, days)  # first, so that a wrong host leaves no CA behind
    authority.write(folder)
    client(FIRST_USER, folder, days)


@app.command()
def renew(folder: Folder = DEFAULT_FOLDER, hosts: Hosts = None, days: Days = 365) -> None:
    """Replace the services' certificates. Running services take them up within seconds.

    Without --host, each keeps the names that it has.
    """
    _issue_to_services(Authority.read(folder), folder, hosts, days)


def _issue_to_services(authority: Authority, folder: Path, hosts: list[str] | None, days: int) -> None:
    for role in ROLES:
        place = folder / "services" / role
        kept = hosts_of((place / "tls.crt").read_bytes()) if (place / "tls.crt").exists() else []
        write_credentials(authority.issue_service(role, days, hosts or kept), place)
        print(place)


@app.command()
def client(name: str, folder: Folder = DEFAULT_FOLDER, days: Days = 365) -> None:
    """Make or replace the certificate of the principal NAME, and print the folder to pass as --certs."""
    if Path(name).name != name or name == "..":
        raise InvalidInput(f"{name!r} cannot be the name of a folder: choose one without slashes")
    write_credentials(Authority.read(folder).issue_user(name, days), folder / "clients" / name)
    print(folder / "clients" / name)
