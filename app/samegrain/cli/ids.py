"""`samegrain schema` and `samegrain id`."""

import math
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from samegrain.cli.connection import connected
from samegrain.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from samegrain.client import Client
    from samegrain.client.ids.load import Outcome

LINES_AT_ONCE = 65_536
SHARE_OF_PEAK = 0.7

schema_app = typer.Typer(help="Create, list and delete ID schemas. A schema is a named group of sequences.")
id_app = typer.Typer(help="Draw and decode 64-bit IDs, and test a cluster under load.")

Schema = Annotated[str, typer.Argument(help="The schema's name.")]


@schema_app.command()
@connected
def create(
    sg: "Client",
    name: Schema,
    above: Annotated[int, typer.Option(metavar="ID", help="Guarantee IDs larger than this one, or refuse.")] = 0,
) -> None:
    """Create a schema."""
    sg.ids.create_schema(name, above)


@schema_app.command("list")
@connected
def list_schemas(sg: "Client") -> None:
    """List the schemas, one a line."""
    for name in sg.ids.schemas():
        print(name)


@schema_app.command()
@connected
def delete(sg: "Client", name: Schema) -> None:
    """Delete a schema. Creating it again repeats no ID."""
    sg.ids.delete_schema(name)


@id_app.command("next")
@connected
def next_ids(
    sg: "Client",
    schema: Schema,
    sequence: Annotated[str, typer.Argument(help="Any name: sequences need no creation.")],
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many.")] = 1,
) -> None:
    """Print new IDs, one a line."""
    ids = sg.ids.sequence(schema, sequence)
    for missing in range(count, 0, -LINES_AT_ONCE):
        print("\n".join([str(id) for run in ids.runs(min(missing, LINES_AT_ONCE)) for id in run]))


@id_app.command()
@connected
def decode(sg: "Client", id: Annotated[int, typer.Argument(help="An ID made under this store's layout.")]) -> None:
    """Show when an ID was made, and its other parts."""
    parts = sg.ids.decode(id)
    for name, value in (parts._asdict() | {"time": parts.time.isoformat(timespec="milliseconds")}).items():
        print(f"{name:<10}  {value}")


@id_app.command("load")
@connected
def load_test(
    sg: "Client",
    context: typer.Context,
    schema: Schema,
    sequence: Annotated[str, typer.Argument(help="The IDs that are drawn from it are thrown away.")],
    instances: Annotated[int | None, typer.Option(metavar="N", min=1, help="Call so many; by default, all.")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="The length of each run.")] = 10,
    rate: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="Calls a second, in all. By default the peak, and then 70% of it."),
    ] = None,
    callers: Annotated[int, typer.Option(min=1, max=1024, help="For the peak: calls at once to each instance.")] = 64,
    streams: Annotated[
        int, typer.Option(min=0, max=1024, help="To each instance, shared by its calls. With 0, calls are unary.")
    ] = 1,
    forwarded: Annotated[
        bool, typer.Option("--forwarded", help="Call only --server, such as a load balancer or a port-forward.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each run.")] = False,
) -> None:
    """Measure the throughput and latency of a cluster's ID instances. Exits with 1 if a call fails or an ID repeats."""
    import json
    from dataclasses import asdict, replace
    from pathlib import Path

    from samegrain.client.ids import Ids
    from samegrain.client.ids.load import Load, LoadTest

    if sg.transport.embedded:
        raise InvalidInput("a load test needs a cluster: give --server", "INVALID_OPTIONS")
    if math.isnan(seconds):
        raise InvalidInput("--seconds must be a number", "INVALID_OPTIONS")
    if forwarded and instances:
        raise InvalidInput("--forwarded takes no --instances: --server chooses them", "INVALID_OPTIONS")
    addresses = context.params["server"].split(",") if forwarded else _instances(sg, instances)
    for address in addresses:  # a wrong name or a missing right is one error, not thousands of failed calls
        try:
            Ids(sg.transport.at(address)).generate(schema, sequence)
        except Unavailable as error:
            hint = "" if forwarded else ". If only --server can be reached from here, add --forwarded"
            raise Unavailable(f"{error}{hint}", error.reason) from None

    def run(load: Load) -> "Outcome":
        outcome = test.run(load)
        line = {"addresses": addresses, "offered_per_s": load.per_s, **asdict(outcome)}
        print(json.dumps(line) if as_json else _describe(load.per_s, outcome), flush=True)
        return outcome

    print(f"Calling {', '.join(addresses)}, for {seconds:g} s a run.", file=sys.stderr)
    with LoadTest(addresses, context.params["certs"] and Path(context.params["certs"])) as test:
        outcomes = [run(load := Load(schema, sequence, seconds, rate, callers, streams))]
        if rate is None and outcomes[0].calls:
            outcomes.append(run(replace(load, per_s=SHARE_OF_PEAK * outcomes[0].per_s)))
    if any(outcome.failed or outcome.repeated for outcome in outcomes):
        raise typer.Exit(1)


def _instances(sg: "Client", count: int | None) -> list[str]:
    from samegrain.proto.v1.ids_pb2 import DESCRIPTOR

    service = DESCRIPTOR.services_by_name["IdService"].full_name
    addresses = [member.address for member in sg.members() if service in member.services]
    if len(addresses) < (count or 1):
        raise InvalidInput(f"the cluster has {len(addresses)} ID instance(s), not {count or 1}", "INVALID_OPTIONS")
    return addresses[:count]


def _describe(offered_per_s: float | None, outcome: "Outcome") -> str:
    rows = {
        "offered": f"{offered_per_s:,.0f} calls/s" if offered_per_s else "as fast as they are answered",
        "answered": f"{outcome.per_s:,.0f} calls/s, {outcome.calls:,} in all",
        "latency": ", ".join(f"{name} {1000 * seconds:.2f} ms" for name, seconds in outcome.latency_s.items()),
        "failed": ", ".join(f"{count:,} {reason}" for reason, count in outcome.failed.items()) or "none",
        "repeated": f"{outcome.repeated:,} IDs" if outcome.repeated else "none",
    }
    return "".join(f"{name:<10}{text}\n" for name, text in rows.items() if text)
