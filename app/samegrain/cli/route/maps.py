"""`samegrain route`: making maps, showing them and looking keys up."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from samegrain.cli.connection import connected
from samegrain.cli.route import changes, load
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
    read_pairs,
    typed_key,
)
from samegrain.cli.route.outputs import bar, columns, key_text
from samegrain.errors import Cancelled, InvalidInput
from samegrain.hashing.batches import COMPILED_FROM_KEYS, as_list
from samegrain.hashing.functions import HASHES
from samegrain.hashing.maps.addresses import without_password
from samegrain.hashing.maps.creation import holders
from samegrain.hashing.maps.plans import shares
from samegrain.hashing.maps.shard_map import STRATEGIES, Range, Shard, ShardMap
from samegrain.hashing.placement import Placement
from samegrain.hashing.routing import Owners

if TYPE_CHECKING:
    from samegrain.client import Client

app = typer.Typer(help="Keep shard maps, and look keys up in them.")

SHOWN_OPTIONS = (
    "strategy",
    "hash",
    "seed",
    "fold_case",
    "bits",
    "sign",
    "slot_count",
    "tuned",
    "vnodes",
    "point_name",
    "precision",
)


def _per_shard(flag: str, value: str, help: str) -> object:
    return typer.Option(flag, metavar=f"SHARD={value}", help=help)


@app.command()
@connected
def create(
    sg: "Client",
    name: MapName,
    shards: Annotated[list[str] | None, typer.Option(metavar="A,B,C", help="The shards' names.")] = None,
    strategy: Annotated[str, typer.Option(metavar="NAME", help=", ".join(STRATEGIES))] = "slots",
    hash: Annotated[str, typer.Option(metavar="NAME", help=", ".join(HASHES), show_default="murmur3")] = "",
    weights: Annotated[list[str] | None, _per_shard("--weight", "N", "A shard's relative size.")] = None,
    addresses: Annotated[list[str] | None, _per_shard("--address", "HOST:PORT", "Where its server is.")] = None,
    labels: Annotated[list[str] | None, _per_shard("--label", "LABEL", "A label for it.")] = None,
    ranges: Annotated[list[str] | None, _per_shard("--range", "SPAN", "Its ranges, categories or slots.")] = None,
    default_shard: Annotated[str, typer.Option(metavar="SHARD", help="For keys that no range holds.")] = "",
    fold_case: Annotated[bool, typer.Option("--fold-case", help="Put keys in lower case first.")] = False,
    seed: Annotated[int, typer.Option(help="For murmur3.")] = 0,
    bits: Annotated[int, typer.Option(help="How much of the hash is used.", show_default="up to 64")] = 0,
    sign: Annotated[str, typer.Option(help="How it is read: unsigned, abs, floor or mask.")] = "",
    slot_count: Annotated[int, typer.Option("--slots", help="The size of the table.", show_default="65536")] = 0,
    vnodes: Annotated[int, typer.Option(help="A ring's points for each shard.", show_default="160")] = 0,
    point_name: Annotated[str, typer.Option(help="What a ring hashes for each.", show_default="{shard}-{index}")] = "",
    precision: Annotated[str, typer.Option(help="Ketama's: single, as libmemcached, or exact.")] = "",
    hot_days: Annotated[int | None, typer.Option(help="The age up to which dates are hot.", show_default="30")] = None,
    warm_days: Annotated[int | None, typer.Option(help="And up to which they are warm.", show_default="365")] = None,
    from_ids: Annotated[bool, typer.Option("--from-ids", help="Take dates from Samegrain IDs too.")] = False,
) -> None:
    """Create a map."""
    spans = [Range(*pair) for pair in by_shard("--range", ranges)]
    names = listed(shards) or holders(spans, default_shard)
    details = by_shard("--weight", weights), by_shard("--address", addresses), by_shard("--label", labels, names)
    made = sg.router.create(
        name,
        _shards(names, *details),
        strategy=strategy,
        hash=hash,
        ranges=spans,
        default_shard=default_shard,
        fold_case=fold_case,
        seed=seed,
        bits=bits,
        sign=sign,
        slot_count=slot_count,
        vnodes=vnodes,
        point_name=point_name,
        precision=precision,
        hot_days=hot_days,
        warm_days=warm_days,
        from_ids=from_ids,
    )
    note(f"Created {name} at version {made.version}.")


Pairs = list[tuple[str, str]]


def _shards(names: list[str], weights: Pairs, addresses: Pairs, labels: Pairs) -> list[Shard]:
    if unknown := {shard for shard, _ in (*weights, *addresses, *labels)} - set(names):
        raise InvalidInput(f"{min(unknown)!r} is not among the --shards")
    try:
        weight = {shard: float(text) for shard, text in weights}
    except ValueError:
        raise InvalidInput("--weight takes SHARD=NUMBER") from None
    address = dict(addresses)
    return [
        Shard(name, address.get(name, ""), weight.get(name, 1), tuple(label for of, label in labels if of == name))
        for name in names
    ]


@app.command()
@connected
def lookup(
    sg: "Client",
    name: MapName,
    keys: Annotated[list[str] | None, typer.Argument(metavar="[KEY]...")] = None,
    file: Annotated[str | None, typer.Option(help="One key a line, or a table; - is standard input.")] = None,
    column: KeyColumn = None,
    encoding: Encoding = None,
    table: Table = None,
    query: Query = None,
    owners: Annotated[
        bool, typer.Option("--owners", help="Old and new owner; a pair for each salt that moves.")
    ] = False,
    replicas: Annotated[int | None, typer.Option(metavar="N", help="N distinct shards, the owner first.")] = None,
    fan_out: Annotated[bool, typer.Option("--fan-out", help="Every shard to read, for a salted key.")] = False,
    tier: Annotated[bool, typer.Option("--tier", help="The owner and the tier, in a map of dates.")] = False,
) -> None:
    """Print each key's shard, one a line. Where an option gives more, tabs separate them."""
    if not keys and not file:
        raise InvalidInput("give keys, or --file")
    if owners + (replicas is not None) + fan_out + tier > 1:
        raise InvalidInput("choose one of --owners, --replicas, --fan-out and --tier")
    found = sg.router.map(name, report_load=False)
    if found.held.staged and not (owners or fan_out):
        note(f"{name} has a staged change. These are the old owners; --owners adds the new.")
    wanted = [
        *map(typed_key, keys or ()),
        *(as_list(read_keys(located(file, table, query), column, encoding)) if file else ()),
    ]
    # Every key is looked up before anything is printed, in batches too small to be worth loading a kernel for.
    printed = []
    for start in range(0, len(wanted), COMPILED_FROM_KEYS - 1):
        batch = wanted[start : start + COMPILED_FROM_KEYS - 1]
        lines = found.shards(batch)
        if owners:
            pairs = (found.moves(key) or [Owners(shard, shard)] for key, shard in zip(batch, lines, strict=True))
            lines = ["\t".join(chain.from_iterable(each)) for each in pairs]
        elif fan_out:
            lines = ["\t".join(found.read_shards(key)) for key in batch]
        elif replicas is not None:
            lines = ["\t".join(found.replicas(key, replicas)) for key in batch]
        elif tier:
            lines = [f"{shard}\t{found.tier(key)}" for key, shard in zip(batch, lines, strict=True)]
        printed.append("\n".join(lines))
    for text in printed:
        print(text)


@app.command()
@connected
def between(
    sg: "Client",
    name: MapName,
    low: Annotated[str, typer.Argument(help="The first key; '' for no limit.")],
    high: Annotated[str, typer.Argument(help="The last key, included; '' for no limit.")],
) -> None:
    """Print the shards that a range query touches, one a line."""
    print("\n".join(sg.router.map(name, report_load=False).between(typed_key(low) or None, typed_key(high) or None)))


@app.command()
@connected
def verify(
    sg: "Client",
    name: MapName,
    file: Annotated[str, typer.Argument(help="A table of existing keys and their shards.")],
    encoding: Encoding = None,
    table: Table = None,
    query: Query = None,
) -> None:
    """Check that the map leaves existing data where it is. Prints each key that it does not: key, file's, map's."""
    pairs = read_pairs(located(file, table, query), sg.router.get(name).current.names, encoding)
    wrong = sg.router.verify(name, pairs)
    for key, listed_shard, shard in wrong:
        print(key_text(key), key_text(listed_shard), shard, sep="\t")
    if wrong:
        note(f"{len(wrong):,} of {len(pairs):,} keys would be looked for on another shard.")
        raise typer.Exit(1)
    note(f"All {len(pairs):,} keys are where the map puts them.")


@app.command("list")
@connected
def list_maps(sg: "Client") -> None:
    """List the maps, one a line."""
    for name in sg.router.maps():
        print(name)


@app.command()
@connected
def show(
    sg: "Client",
    name: MapName,
    as_json: Annotated[bool, typer.Option("--json", help="All of it, slot table included, as protobuf JSON.")] = False,
) -> None:
    """Show a map's shards, ranges, pins, restrictions and salts. Passwords in addresses are masked."""
    held = sg.router.get(name)
    held = replace(held, current=_masked(held.current), staged=held.staged and _masked(held.staged))
    if as_json:
        from google.protobuf.json_format import MessageToJson

        from samegrain.hashing.messages import message
        from samegrain.proto.v1.shard_map_pb2 import MapVersion

        return print(MessageToJson(message(MapVersion, **vars(held)), preserving_proto_field_name=True, indent=None))
    options = [f"{option}={value}" for option in SHOWN_OPTIONS if (value := getattr(held.current, option))]
    print(f"{name}, version {held.version}: {' '.join(options)}\n")
    print("\n\n".join(columns(table) for table in _tables(held.current) if len(table) > 1))
    return print(f"\nA change is staged: see `samegrain route staged {name}`.") if held.staged else None


def _masked(shard_map: ShardMap) -> ShardMap:
    shards = tuple(replace(shard, address=without_password(shard.address)) for shard in shard_map.shards)
    return replace(shard_map, shards=shards)


def _tables(shard_map: ShardMap) -> list[list[tuple[str, ...]]]:
    share = shares(shard_map)
    shards: list[tuple[str, ...]] = [("shard", "weight", "address", "labels", "share" if share else "", "")]
    for each in shard_map.shards:
        drawn = (f"{share[each.name]:7.2%}", bar(share[each.name] / max(share.values()))) if share else ("", "")
        weight = "dedicated" if each.dedicated else f"{each.weight:g}"
        shards.append((each.name, weight, each.address, ",".join(each.labels), *drawn))

    tiers = Placement(shard_map).tiers(datetime.now(UTC).date()) if shard_map.strategy == "dates" else {}
    ranges: list[tuple[str, ...]] = [("range", "shard", "tier" if tiers else "")]
    ranges += [(key_text(each.span), each.shard, tiers.get(each.span, "")) for each in shard_map.ranges]
    if shard_map.default_shard:
        ranges.append(("everything else", shard_map.default_shard, ""))

    keys: list[tuple[str, ...]] = [("key", "rule")]
    keys += [(key_text(pin.key), f"pinned to {pin.shard}") for pin in shard_map.pins]
    keys += [
        (key_text(rule.key) + ("*" if rule.prefix else ""), f"restricted to {rule.label}")
        for rule in shard_map.restrictions
    ]
    keys += [(key_text(salt.key), f"salted {salt.ways} ways") for salt in shard_map.salts]
    return [shards, ranges, keys]


@app.command()
@connected
def delete(
    sg: "Client",
    name: MapName,
    confirm: Annotated[bool, typer.Option("--confirm", help="Do not ask.")] = False,
    expected: changes.Expected = 0,
) -> None:
    """Delete a map. Its history and a directory's recorded keys go with it."""
    if not confirm and at_terminal():
        confirm, expected = True, expected or sg.router.get(name).version
        if not agreed(f"Delete {name}, and with it the record of where its keys are?"):
            raise Cancelled("nothing was deleted")
    sg.router.delete(name, confirm=confirm, expected_version=expected)


app.add_typer(changes.app)
app.add_typer(load.app)
