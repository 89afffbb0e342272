"""`samegrain schema` and `samegrain id`."""

from typing import TYPE_CHECKING, Annotated

import typer

from samegrain.cli.connection import connected

if TYPE_CHECKING:
    from samegrain.client import Client

LINES_AT_ONCE = 65_536

schema_app = typer.Typer(help="Create, list and delete ID schemas. A schema is a named group of sequences.")
id_app = typer.Typer(help="Draw and decode 64-bit IDs.")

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
