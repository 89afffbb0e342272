"""The `samegrain route` commands about load: what a map has now, and what each strategy would give."""

from typing import TYPE_CHECKING, Annotated

import typer

from samegrain.cli.connection import connected
from samegrain.cli.route.changes import Confirm, Stage, make
from samegrain.cli.route.inputs import (
    Encoding,
    KeyColumn,
    LoadColumn,
    MapName,
    Query,
    Table,
    listed,
    located,
    note,
    read_loads,
)
from samegrain.cli.route.outputs import bar, columns, describe_plan, key_text

if TYPE_CHECKING:
    from samegrain.client import Client

app = typer.Typer()

KeysFile = Annotated[str, typer.Argument(metavar="KEYS", help="One key a line, or a table. Repeats count as load.")]
DRAWN_SHARDS = 32
DRAWN_KEYS = 10


@app.command()
@connected
def hot(
    sg: "Client",
    name: MapName,
    apply: Annotated[bool, typer.Option("--apply", help="Make the change that is proposed.")] = False,
    stage: Stage = False,
    confirm: Confirm = False,
) -> None:
    """Show the load on each shard, the hot keys, and a change that would even it out."""
    advice = sg.router.load(name)
    if not (total := sum(each.load for each in advice.shards)):
        return note(f"No load has been reported for {name} since it last changed.")
    peak, hot_keys = max(each.load for each in advice.shards), {each.key for each in advice.hot_keys}
    rows = [("shard", "load", "", "proposed" if advice.proposal else "")]
    for now, then in zip(advice.shards, advice.projected, strict=True):
        proposed = f"{then.load / total:6.1%}" if advice.proposal else ""
        rows.append((now.shard, f"{now.load / total:6.1%}", bar(now.load / peak), proposed))
    print(columns(rows), end="\n\n")
    rows = [("key", "load", "shard", "")]
    for each in max(advice.hot_keys, advice.heaviest[:DRAWN_KEYS], key=len):
        rows.append(
            (key_text(each.key), f"{each.load / total:6.1%}", each.shard, "hot" if each.key in hot_keys else "")
        )
    print(columns(rows), end="\n\n")

    for each in advice.hot_keys:
        if each.load > total / len(advice.shards):
            print(f"{key_text(each.key)} is more than a shard's share by itself: only `route salt` can split it.")
    if not advice.proposal:
        return print("No pin or slot move would help.")
    if apply or stage:
        return print(make(sg, name, advice.proposal, stage=stage, confirm=confirm, expected=advice.version))
    plan = sg.router.preview(name, advice.proposal).plan
    return print(f"Proposed; --stage opens it, and --apply --confirm makes it at once. {describe_plan(plan)}")


@app.command()
@connected
def report(
    sg: "Client",
    name: MapName,
    keys: KeysFile,
    column: KeyColumn = None,
    load: LoadColumn = None,
    encoding: Encoding = None,
    table: Table = None,
    query: Query = None,
) -> None:
    """Add the load in a file, such as the keys of an access log, to what the router knows."""
    sg.router.report(name, *read_loads(located(keys, table, query), column, load, encoding))


@app.command()
def analyze(
    keys: KeysFile,
    shards: Annotated[int, typer.Option(help="How many shards to try.")] = 10,
    column: KeyColumn = None,
    load: LoadColumn = None,
    hashes: Annotated[list[str] | None, typer.Option("--hash", help="Only these hashes.")] = None,
    strategies: Annotated[list[str] | None, typer.Option("--strategy", help="Only these strategies.")] = None,
    fold_case: Annotated[bool, typer.Option("--fold-case", help="Put keys in lower case first.")] = False,
    encoding: Encoding = None,
    table: Table = None,
    query: Query = None,
) -> None:
    """Compare hashes and strategies on your own keys."""
    from samegrain.hashing import analysis

    found, loads = read_loads(located(keys, table, query), column, load, encoding)
    result = analysis.analyze(
        found, shards, loads=loads, hashes=listed(hashes), strategies=listed(strategies), fold_case=fold_case
    )
    print(f"{result.keys:,} keys, {result.distinct_keys:,} distinct, on {shards} shards.", end=" ")
    print(f"Adding one has to move about {result.least_moved:.1%} of the load.\n")
    trials = sorted(result.trials, key=lambda trial: analysis.COMPARED_STRATEGIES.index(trial.strategy))
    widest = max(2.0, *(trial.peak_to_mean for trial in trials))
    rows = [("strategy", "hash", "peak/mean", "", "moved", "")]
    for each in trials:
        evenness = f"{each.peak_to_mean:6.3f}", bar(each.peak_to_mean / widest)
        rows.append((each.strategy, each.hash, *evenness, f"{each.moved:6.1%}", bar(each.moved)))
    print(columns(rows))

    first = trials[0]
    if shards <= DRAWN_SHARDS:
        print(f"\nLoad by shard with {first.strategy} and {first.hash}:")
        peak = max(first.shares)
        print(columns((f"{n:3}", f"{share:6.1%}", bar(share / peak)) for n, share in enumerate(first.shares, 1)))
    for warning in result.warnings:
        print(f"\nWarning: {warning}.")
