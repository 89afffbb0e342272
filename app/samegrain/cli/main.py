"""Finds the command asked for, and turns errors into one clear line."""

import os
import sys
from importlib import import_module
from typing import Any

import typer

from samegrain.errors import SamegrainError

# name -> (module:attribute, summary). Only the command that runs is imported. An attribute is a function or a group.
COMMANDS = {
    "dedupe": ("resolve:dedupe", "Find the rows of a file that are the same real thing."),
    "link": ("resolve:link", "Find the rows of two files that are the same real thing."),
    "explain": ("explain:explain", "Show why two records did or did not match."),
    "evaluate": ("evaluate:evaluate", "Score a result against the truth."),
    "match": ("match:match", "Look a record up in a dataset."),
    "dataset": ("datasets:app", "Keep records under permanent entity IDs."),
    "job": ("jobs:app", "Submit jobs to a cluster, and come back for them."),
    "simulate": ("simulate:simulate", "Compare the balancers on given blocks and workers."),
    "schema": ("ids:schema_app", "Create, list and delete ID schemas."),
    "id": ("ids:id_app", "Draw and decode 64-bit IDs."),
    "route": ("route:app", "Keep shard maps, and look keys up in them."),
    "cluster": ("cluster:app", "See the state of a cluster."),
    "acl": ("acl:app", "Say who may do what."),
    "certs": ("certs:app", "Make a CA and certificates."),
    "up": ("up:up", "Run every service as its own process, on this machine."),
    "serve": ("serve:app", "Run one service."),
    "bootstrap": ("bootstrap:app", "Run the jobs of the Helm chart."),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("samegrain"))
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Which records are the same real thing, what its permanent ID is, and which shard owns it."""


def build(wanted: str | None) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name, (place, summary) in COMMANDS.items():
        module, attribute = place.split(":")
        found: Any = getattr(import_module(f"samegrain.cli.{module}"), attribute) if name == wanted else lambda: None
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name, short_help=summary, no_args_is_help=True)
        else:
            app.command(name, short_help=summary)(found)
    return app


def main() -> None:
    # gRPC's core would print its own lines among ours.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        build(next((word for word in sys.argv[1:] if not word.startswith("-")), None))(prog_name="samegrain")
    except SamegrainError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory")
