"""Writes commands.md and python.md into the given folder, from the command's help and the client's source."""

import ast
import inspect
import pkgutil
import sys
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

from samegrain.cli.main import COMMANDS, build

NOTICE = "`make reference` generates this page from the code."
COMMON_FLAGS = ("server", "certs")
PUBLIC = {
    "Getting a client": ["local:start", "client:connect", "client:Client", "client.aio:AsyncClient"],
    "sg.jobs": ["client.jobs:Jobs", "client.jobs:Result", "client.jobs:JobStatus", "client.jobs:ServerFile"],
    "Explanations, differences and scores": [
        *(f"matching.verdict:{name}" for name in ("Verdict", "Comparison")),
        *(f"matching.diff:{name}" for name in ("Diff", "Counts")),
        *(f"matching.evaluation:{name}" for name in ("Evaluation", "PairEvaluation")),
    ],
    "The keywords of a job": [
        "client.jobs.options:JobKeywords",
        "matching.options:Options",
        "tables.options:ReadOptions",
        "client.jobs.options:RunKeywords",
    ],
    "sg.datasets": ["client.datasets:Datasets", "client.datasets:TrainingKeywords"],
    "sg.ids": ["client.ids:Ids", "client.ids.sequence:Sequence"],
    "sg.router": [
        "client.router:Router",
        "client.router.watched_map:WatchedMap",
        *(f"client.router.options:{name}" for name in ("MapOptions", "Edits", "ChangeOptions")),
        "hashing.maps.shard_map:Shard",
        "hashing.maps.changes:ShardUpdate",
        "hashing.analysis:analyze",
    ],
    "sg.acl": ["client.access:Access"],
    "Files": ["tables.read:read_table", "tables.write:write_table"],
}


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def table(header: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    cells = [(f"`{name}`", one_line(text)) for name, text in rows]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *cells)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]]) if rows else ""


def command_sections(command: Any, name: str) -> Iterator[str]:
    yield f"{'#' * len(name.split())} {name}"
    children = getattr(command, "commands", {})
    context = typer.Context(command, info_name=name)
    if not children:
        yield f"`{name} {' '.join(command.collect_usage_pieces(context))}`"
    yield inspect.cleandoc(command.help or "")
    connects = {parameter.name for parameter in command.params} >= set(COMMON_FLAGS)
    own = [parameter for parameter in command.params if not (connects and parameter.name in COMMON_FLAGS)]
    records = filter(None, (parameter.get_help_record(context) for parameter in own))
    yield table(("argument", "meaning"), list(records))
    for child, each in children.items():
        yield from command_sections(each, f"{name} {child}")


def commands() -> Iterator[str]:
    yield f"# Commands\n\n{NOTICE}"
    yield (
        "Commands that use a service also take `--server HOST:PORT` and `--certs FOLDER`, or `SAMEGRAIN_SERVER` and\n"
        "`SAMEGRAIN_CERTS`. Without a server they run embedded."
    )
    for name in COMMANDS:
        root: Any = typer.main.get_command(build(name))
        yield from command_sections(root.commands[name], f"samegrain {name}")


def signature(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    returns = ast.unparse(function.returns) if function.returns else "None"
    if any(ast.unparse(each) in ("property", "cached_property") for each in function.decorator_list):
        return f"{function.name}: {returns}"
    arguments = ast.unparse(function.args).removeprefix("self").removeprefix(", ")
    return f"{function.name}({arguments}) -> {returns}".replace("builtins.", "")


def members(kind: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for node, following in pairwise([*kind.body, None]):
        if isinstance(node, ast.AnnAssign):
            described = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            yield ast.unparse(node), ast.literal_eval(following.value) if described else ""
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node):
            yield signature(node), ast.get_docstring(node) or ""


def python() -> Iterator[str]:
    yield f"# The Python API\n\n{NOTICE}"
    yield "`sg` is a `Client`, and `pb` the messages of [protos/](../../protos)."
    yield "[services.md](../services.md#errors) lists the errors."
    for title, places in PUBLIC.items():
        yield f"## {title}"
        for place in places:
            [node] = ast.parse(textwrap.dedent(inspect.getsource(pkgutil.resolve_name(f"samegrain.{place}")))).body
            assert isinstance(node, ast.ClassDef | ast.FunctionDef)
            yield f"### samegrain.{place.replace(':', '.')}"
            if isinstance(node, ast.FunctionDef):
                yield f"`{signature(node)}`"
            yield ast.get_docstring(node) or ""
            if isinstance(node, ast.ClassDef):
                yield table(("member", "meaning"), [row for row in members(node) if not row[0].startswith("_")])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for page in (commands, python):
        (folder / f"{page.__name__}.md").write_text("\n\n".join(filter(None, page())) + "\n", encoding="utf-8")
