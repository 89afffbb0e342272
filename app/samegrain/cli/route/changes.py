"""The `samegrain route` commands that change a map. Each can be previewed or staged."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from samegrain.cli.connection import connected
from samegrain.cli.route.inputs import (
    Encoding,
    KeyColumn,
    MapName,
    Query,
    Table,
    agreed,
    at_terminal,
    by_shard,
    listed,
    located,
    note,
    read_keys,
    typed_key,
)
from samegrain.cli.route.outputs import columns, describe_plan, key_text
from samegrain.client.router import WAIT_S
from samegrain.errors import Cancelled
from samegrain.hashing.batches import as_list
from samegrain.hashing.maps.changes import Change, ShardUpdate
from samegrain.hashing.maps.shard_map import Range, Restriction, Shard

if TYPE_CHECKING:
    from samegrain.client import Client

app = typer.Typer()

ShardName = Annotated[str, typer.Argument(metavar="SHARD")]
KeyText = Annotated[str, typer.Argument(metavar="KEY")]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where the shard's server is.")]
Labels = Annotated[list[str] | None, typer.Option("--label", help="A label for the shard.")]
Prefix = Annotated[bool, typer.Option("--prefix", help="Every key that starts with KEY.")]
Expected = Annotated[int, typer.Option("--expect-version", metavar="N", help="Refuse unless the map is at this one.")]
Stage = Annotated[bool, typer.Option("--stage", help="Open the change, to commit or abort later.")]
Confirm = Annotated[bool, typer.Option("--confirm", help="Move keys without staging, or needlessly many.")]
Wait = Annotated[float, typer.Option(min=0, help="How long to wait for clients that are behind.")]
Replicas = Annotated[int, typer.Option(min=1, metavar="N", help="With --file: each key is kept on N shards.")]
KeysFile = Annotated[str | None, typer.Option("--file", help="Preview, and print the keys of this file that move.")]


def _run(
    sg: "Client",
    name: str,
    change: Change,
    *,
    preview: Annotated[bool, typer.Option("--preview", help="Show what would move, and change nothing.")] = False,
    file: KeysFile = None,
    column: KeyColumn = None,
    encoding: Encoding = None,
    table: Table = None,
    query: Query = None,
    replicas: Replicas = 1,
    stage: Stage = False,
    confirm: Confirm = False,
    expected: Expected = 0,
    wait_s: Wait = WAIT_S,
) -> None:
    if preview or file:
        return _show_preview(
            sg, name, change, read_keys(located(file, table, query), column, encoding) if file else None, replicas
        )
    return note(make(sg, name, change, stage=stage, confirm=confirm, expected=expected, wait_s=wait_s))


def make(
    sg: "Client", name: str, change: Change, *, stage: bool, confirm: bool, expected: int, wait_s: float = WAIT_S
) -> str:
    """Apply or stage a change, asking first if it needs confirmation and someone is there. Gives what to report."""
    if not confirm and at_terminal():
        found = sg.router.preview(name, change)
        if found.plan.needs_confirmation or (found.plan.moves_keys and not stage):
            note(describe_plan(found.plan))
            if not agreed("Stage this?" if stage else "Their rows stay behind, unless you use --stage. Apply at once?"):
                raise Cancelled("nothing was changed")
            confirm, expected = True, expected or found.version
    changed = sg.router.change(name, change, stage=stage, confirm=confirm, expected_version=expected, wait_s=wait_s)
    following = f" Copy the rows, then finish with `samegrain route commit {name}`, or `abort`." if stage else ""
    return f"{describe_plan(changed.plan)}\n{name} is at version {changed.map.version}.{following}"


def _show_preview(sg: "Client", name: str, change: Change | None, keys: Any, replicas: int) -> None:
    found = sg.router.preview(name, change, keys=() if keys is None else keys, replicas=replicas)
    if keys is None:
        print(describe_plan(found.plan))
    else:
        for key, old, new in found.moved:
            print(key_text(key), old, new, sep="\t")
        moving = {each.key for each in found.moved}
        count = sum(key in moving for key in as_list(keys))
        note(f"{describe_plan(found.plan)}\n{count:,} of the file's {len(keys):,} keys move.")
    note(f"Nothing was changed: {name} is at version {found.version}.")


def changing(edit: Callable[..., Change]) -> Callable[..., None]:
    """Make a command from a function that gives a `Change`, adding the map's name and the options of `_run`."""
    own = inspect.signature(edit).parameters
    client, name, _, *options = inspect.signature(_run).parameters.values()

    def command(sg: "Client", name: str, **arguments: Any) -> None:
        change = edit(**{each: arguments.pop(each) for each in own})
        _run(sg, name, change, **arguments)

    parameters = [client, name.replace(annotation=MapName), *own.values(), *options]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__name__, command.__doc__ = edit.__name__.rstrip("_"), edit.__doc__
    return app.command()(connected(command))


@changing
def add(
    shards: Annotated[list[str], typer.Argument(metavar="SHARD...")],
    address: Address = None,
    weight: Annotated[float, typer.Option(help="Its size relative to the others.")] = 1.0,
    labels: Labels = None,
    spans: Annotated[list[str] | None, typer.Option("--range", help="A range, category or slots for it.")] = None,
) -> Change:
    """Add shards."""
    added = [Shard(name, address or "", weight, tuple(listed(labels))) for name in listed(shards)]
    return Change(add=tuple(added), assign=tuple(Range(shard.name, span) for shard in added for span in listed(spans)))


@changing
def remove(shards: Annotated[list[str], typer.Argument(metavar="SHARD...")]) -> Change:
    """Remove shards."""
    return Change(remove=tuple(listed(shards)))


@changing
def set_(
    shard: ShardName,
    address: Address = None,
    weight: Annotated[float | None, typer.Option(help="Its size relative to the others.")] = None,
    labels: Labels = None,
    unlabel: Annotated[list[str] | None, typer.Option(help="A label to take away.")] = None,
    dedicated: Annotated[bool | None, typer.Option("--dedicated/--shared", help="For one pinned key only.")] = None,
) -> Change:
    """Change a shard's weight, address or labels."""
    return Change(update=(ShardUpdate(shard, address, weight, (*listed(labels),), (*listed(unlabel),), dedicated),))


@changing
def assign(
    spans: Annotated[list[str] | None, typer.Argument(metavar="[SHARD=SPAN]...", help="Such as d=F-H.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop all the ranges or categories not given.")] = False,
    default_shard: Annotated[str | None, typer.Option(metavar="SHARD", help="For all other keys; '' for none.")] = None,
    hot_days: Annotated[int | None, typer.Option(help="The age up to which dates are hot.")] = None,
    warm_days: Annotated[int | None, typer.Option(help="The age up to which dates are warm.")] = None,
) -> Change:
    """Give ranges, categories or slots to shards."""
    given = tuple(Range(*pair) for pair in by_shard("assign", spans))
    ranges, laid_over = (given, ()) if replace else ((), given)
    return Change(ranges=ranges, assign=laid_over, default_shard=default_shard, hot_days=hot_days, warm_days=warm_days)


@changing
def rebalance() -> Change:
    """Bring every shard's slots back to its share by weight."""
    return Change(rebalance=True)


@changing
def convert() -> Change:
    """Turn a modulo or kafka map into slots. No key moves."""
    return Change(to_slots=True)


@changing
def pin(key: KeyText, shard: ShardName) -> Change:
    """Send a key to a given shard."""
    return Change.of(pin={typed_key(key): shard})


@changing
def unpin(key: KeyText) -> Change:
    """Give a key back to the strategy."""
    return Change(unpin=(typed_key(key),))


@changing
def isolate(key: KeyText, shard: ShardName, address: Address = None, labels: Labels = None) -> Change:
    """Give a key a shard of its own: a new one, or one that is emptied for it."""
    return Change.of(isolate={typed_key(key): shard}, update=[ShardUpdate(shard, address, None, (*listed(labels),))])


@changing
def restrict(key: KeyText, label: str, prefix: Prefix = False) -> Change:
    """Keep a key on shards that have a label."""
    return Change(restrict=(Restriction(typed_key(key), label, prefix),))


@changing
def unrestrict(key: KeyText, label: str, prefix: Prefix = False) -> Change:
    """Lift a restriction."""
    return Change(unrestrict=(Restriction(typed_key(key), label, prefix),))


@changing
def salt(key: KeyText, ways: Annotated[int, typer.Argument(help="How many shards; 1 ends the salting.")]) -> Change:
    """Spread a hot key's writes over several shards."""
    return Change.of(salt={typed_key(key): ways})


@changing
def rollback(
    to: Annotated[int, typer.Option(min=0, metavar="VERSION", help="From `route history`.", show_default="newest")] = 0,
) -> Change:
    """Go back to an earlier version of the map."""
    return Change(rollback=to)


@app.command()
@connected
def history(sg: "Client", name: MapName) -> None:
    """List the earlier versions that `rollback` can go back to."""
    rows = [("version", "replaced in", "at (UTC)", "by", "shards")]
    for each in sg.router.history(name):
        at = f"{each.replace_time.ToDatetime():%Y-%m-%d %H:%M:%S}"
        rows.append((str(each.version), str(each.replaced_in), at, key_text(each.principal), ",".join(each.shards)))
    print(columns(rows))


@app.command()
@connected
def staged(
    sg: "Client",
    name: MapName,
    file: KeysFile = None,
    column: KeyColumn = None,
    encoding: Encoding = None,
    table: Table = None,
    query: Query = None,
    replicas: Replicas = 1,
) -> None:
    """Show what the staged change moves."""
    _show_preview(sg, name, None, read_keys(located(file, table, query), column, encoding) if file else None, replicas)


@app.command()
@connected
def clients(sg: "Client", name: MapName) -> None:
    """List the clients that follow a map, and show which are behind."""
    latest, rows = sg.router.get(name).version, [("client", "principal", "version", "lease", "")]
    for each in sg.router.clients(name):
        state = "behind" if each.version < latest else ""
        rows.append((each.name, key_text(each.principal), str(each.version), f"{each.lease_s} s", state))
    print(columns(rows))


@app.command()
@connected
def wait(sg: "Client", name: MapName, wait_s: Wait = WAIT_S) -> None:
    """Wait until every client routes by the latest version."""
    sg.router.wait(name, wait_s)


@app.command()
@connected
def commit(
    sg: "Client",
    name: MapName,
    expected: Expected = 0,
    wait_s: Wait = WAIT_S,
    force: Annotated[bool, typer.Option("--force", help="Do not wait, although writes may be lost.")] = False,
) -> None:
    """Make the staged change take effect, once no client is behind."""
    made = sg.router.commit(name, expected_version=expected, wait_s=wait_s, force=force)
    note(f"{name} is at version {made.version}.")


@app.command()
@connected
def abort(sg: "Client", name: MapName, expected: Expected = 0) -> None:
    """Drop the staged change."""
    note(f"{name} is at version {sg.router.abort(name, expected_version=expected).version}.")
