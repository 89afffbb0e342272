"""Finds the command asked for, and ends the process with one clear line for an error or a signal.

Little is imported at the top: until `main` has begun, Ctrl-C gives a traceback.
"""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import typer

# name -> (module:attribute, summary). Only the command that runs is imported. An attribute is a function or a group.
COMMANDS = {
    "dedupe": ("resolve.dedupe:dedupe", "Find the rows of a file that are the same real thing."),
    "link": ("resolve.dedupe:link", "Find the rows of several files that are the same real thing."),
    "lookup": ("resolve.lookup:lookup", "Find the best rows of a master list for each query."),
    "review": ("resolve.review:review", "Answer doubtful pairs and correct a result, in the browser."),
    "explain": ("resolve.explain:explain", "Show why two records did or did not match."),
    "evaluate": ("resolve.evaluate:evaluate", "Score a result against the truth."),
    "diff": ("resolve.diff:diff", "Show the merges and splits between two results."),
    "match": ("datasets.match:match", "Look a record up in a dataset."),
    "dataset": ("datasets.commands:app", "Keep records under permanent entity IDs."),
    "job": ("resolve.jobs:app", "Submit jobs to a cluster, and come back for them."),
    "simulate": ("resolve.simulate:simulate", "Compare the balancers on given blocks and workers."),
    "schema": ("ids:schema_app", "Create, list and delete ID schemas."),
    "id": ("ids:id_app", "Draw and decode 64-bit IDs, and test a cluster under load."),
    "route": ("route.maps:app", "Keep shard maps, and look keys up in them."),
    "cluster": ("admin.cluster:app", "See the state of a cluster."),
    "acl": ("admin.acl:app", "Say who may do what."),
    "certs": ("admin.certs:app", "Make a CA and certificates."),
    "up": ("admin.up:up", "Run every service as its own process, on this machine."),
    "serve": ("admin.serve:app", "Run one service."),
    "bootstrap": ("admin.bootstrap:app", "Run the jobs of the Helm chart."),
}
SERVICES = ("up", "serve", "review")


def build(wanted: str | None) -> typer.Typer:
    import typer
    from typer.core import TyperGroup

    class Commands(TyperGroup):
        def invoke(self, ctx: Any) -> Any:
            try:
                return super().invoke(ctx)
            except Exception as error:
                if hasattr(error, "format_message"):  # a usage error, which may repeat an argument
                    error.message = _without_secrets(error.message)  # type: ignore[attr-defined]
                raise

    def print_version(asked: bool) -> None:
        if asked:
            from samegrain import versions

            print(versions.build())
            raise typer.Exit

    option = typer.Option(
        False, "--version", callback=print_version, is_eager=True, help="Show the release and the build."
    )

    def root(version: bool = option) -> None:
        """Which records are the same real thing, what its permanent ID is, and which shard owns it."""

    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(cls=Commands)(root)
    for name, (place, summary) in COMMANDS.items():
        module, attribute = place.split(":")
        found = getattr(import_module(f"samegrain.cli.{module}"), attribute) if name == wanted else lambda: None
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name, short_help=summary, no_args_is_help=True)
        else:
            app.command(name, short_help=summary)(found)
    return app


def _without_secrets(message: str) -> str:
    from samegrain.tables.connectors.urls import shown

    for argument in sys.argv[1:]:
        value = argument.partition("=")[2] if argument.startswith("-") else argument
        message = message.replace(value, shown(value))
    return message


def main() -> None:
    try:
        import_module("samegrain.platforms")
    except ImportError as error:
        sys.exit(f"error: {error}")
    received = _interrupt_on_signals()
    wanted = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    _prepare_process(serving=wanted in SERVICES)
    try:
        try:
            _run(wanted)
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):  # only the exit is left, which needs no unwinding
                signal.signal(number, signal.SIG_DFL)
    except BaseException as error:
        # Typer makes an exit of an interrupt, and a library that was being imported may make any error of it.
        if not received or (isinstance(error, SystemExit) and not error.code):
            raise
        print("Interrupted. No file was left half written.", file=sys.stderr)
        sys.exit(128 + received[0])


def _prepare_process(serving: bool) -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed; `print` would send what is meant for standard error among the results
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's core would print its own lines among ours
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads spin on the workers' cores
    sys.meta_path.insert(0, _WithoutPandas())
    if not serving:
        gc.set_threshold(500_000)  # importing makes that many objects, and no garbage
    atexit.register(gc.freeze)  # or the interpreter would search them all, several times, on its way out


class _WithoutPandas:
    """Arrow imports pandas wherever it is installed, which is slow and serves no command."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def _run(wanted: str | None) -> None:
    from samegrain.errors import SamegrainError
    from samegrain.installation import CLIENT_ONLY, DISTRIBUTION, full_package_needed

    try:
        build(wanted)(prog_name=DISTRIBUTION)
    except SamegrainError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if not CLIENT_ONLY:
            raise
        if error.name == "typer":
            sys.exit('error: this command needs the extra `cli`: run `pip install "./client[cli]"` in a checkout')
        sys.exit(f"error: {full_package_needed(str(error.name))}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory")


def _interrupt_on_signals() -> list[int]:
    """Ctrl-C and SIGTERM raise KeyboardInterrupt. The list gets each one's number."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def raise_again(lost: sys.UnraisableHookArgs) -> None:
        """Python drops what is raised in a finaliser, and every import runs one."""
        if lost.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        else:
            sys.__unraisablehook__(lost)

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # as a shell leaves it for a command in the background
            signal.signal(number, interrupt)
    sys.unraisablehook = raise_again
    return received
