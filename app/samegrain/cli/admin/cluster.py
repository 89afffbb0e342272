"""`samegrain cluster`."""

import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from samegrain.cli.connection import connected
from samegrain.report.summary import aligned

if TYPE_CHECKING:
    from samegrain.client import Client

app = typer.Typer(help="See the state of a cluster, and make a restored one safe.")


@app.command()
@connected
def status(sg: "Client", as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the members, the ID instances with their namespaces, and the quarantine."""
    members, ids = sg.members(), sg.ids.status()
    if as_json:
        import json
        from dataclasses import asdict
        from functools import partial

        from google.protobuf.json_format import MessageToDict

        plain = partial(MessageToDict, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
        report = {"members": list(map(plain, members)), "layout": asdict(sg.ids.layout()), "ids": plain(ids)}
        print(json.dumps(report, indent=2))
        return
    _print_table(
        ["member", "role", "address", "build"],
        [[each.instance, each.role, each.address, each.build] for each in members],
    )
    _print_table(
        ["ID instance", "address", "state", "namespaces", "ceilings on", "reserve"],
        [
            [
                each.name,
                each.address or "embedded",
                f"{each.state}, leader" if each.leader else each.state,
                str(len(each.namespaces)),
                _spans(each.held),
                f"{each.reserve_s:.0f} s",
            ]
            for each in ids.instances
        ],
    )
    print(f"{ids.namespaces} namespaces; {sg.ids.layout()}")
    if ids.quarantined:
        longest_s = max(each.remaining_s for each in ids.quarantined)
        print(f"in quarantine: {_spans(each.namespace for each in ids.quarantined)}, for up to {longest_s:.0f} s more")
    else:
        print("in quarantine: none")
    if ids.problem:
        print(f"{ids.answered_by} last read the store {ids.age_s:.0f} s ago, and has a problem: {ids.problem}")


@app.command()
def raise_ceilings(
    etcd: Annotated[str | None, typer.Option(metavar="HOST:PORT,...", help="Without it, the embedded store.")] = None,
    store_certs: Annotated[Path | None, typer.Option(metavar="FOLDER", help="The certificates for etcd.")] = None,
    config: Annotated[Path | None, typer.Option(envvar="SAMEGRAIN_CONFIG", help="A TOML file of settings.")] = None,
) -> None:
    """After restoring the store from a backup, raise every ceiling past any ID made since.

    Stop every ID instance before the restore, and start them after this. It goes straight to the store, with the
    settings and SAMEGRAIN_* variables of `samegrain serve idgen`, and trusts this machine's clock. List every etcd
    member: it refuses unless all of them answer and agree.
    """
    from samegrain.idgen import ledger_store
    from samegrain.local.process import open_store, read_config
    from samegrain.rpc.server.settings import ServerSettings, gather
    from samegrain.store.etcd import EtcdStore

    flags = {"etcd": etcd, "store_certs": store_certs}
    settings = gather(ServerSettings, flags, read_config(config, "idgen") if config else {})
    with open_store(settings) as store:
        if isinstance(store, EtcdStore):
            store.check_members()
        wait_s = ledger_store.raise_ceilings(store)
    place = f"etcd at {','.join(settings.etcd)}" if settings.etcd else "the embedded store"
    print(f"Raised every ceiling in {place}. IDs can be made again in {wait_s:.0f} s.", file=sys.stderr)


def _spans(numbers: Iterable[int]) -> str:
    """0-3,7 for 0, 1, 2, 3 and 7."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs) or "none"


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print(*aligned([header, *rows]), sep="\n", end="\n\n")
