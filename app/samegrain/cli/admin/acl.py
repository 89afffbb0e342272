"""`samegrain acl`."""

from typing import TYPE_CHECKING, Annotated

import typer

from samegrain.cli.connection import connected
from samegrain.rpc.auth.rules import GRANTABLE

if TYPE_CHECKING:
    from samegrain.client import Client

app = typer.Typer(help="Say who may do what. Deny wins, and no rule means no. Any part may end in *.")

Principal = Annotated[str, typer.Argument(help="The name on a client certificate.")]
Action = Annotated[str, typer.Argument(help=", ".join(GRANTABLE))]
Resource = Annotated[str, typer.Argument(help="schemas/S[/sequences/Q], maps/M, jobs/J, datasets/D, cluster or rules")]


@app.command()
@connected
def allow(sg: "Client", principal: Principal, action: Action, resource: Resource) -> None:
    """Add an allow rule."""
    sg.acl.allow(principal, action, resource)


@app.command()
@connected
def deny(sg: "Client", principal: Principal, action: Action, resource: Resource) -> None:
    """Add a deny rule."""
    sg.acl.deny(principal, action, resource)


@app.command()
@connected
def delete(
    sg: "Client",
    principal: Principal,
    action: Action,
    resource: Resource,
    deny: Annotated[bool, typer.Option("--deny", help="Delete the deny rule, not the allow rule.")] = False,
) -> None:
    """Delete a rule."""
    sg.acl.delete(principal, action, resource, deny=deny)


@app.command("list")
@connected
def list_rules(sg: "Client") -> None:
    """List the rules, one a line."""
    for rule in sg.acl.rules():
        print("deny" if rule.deny else "allow", rule.principal, rule.action, rule.resource, sep="\t")
