"""`samegrain review`."""

import getpass
import html
import logging
import sys
import tempfile
import threading
import webbrowser
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from samegrain.cli.connection import connected
from samegrain.cli.progress import note, progress_bar
from samegrain.cli.resolve.options import Inputs, Matching, Tables, grouped
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.tables.connectors.urls import without_secrets
from samegrain.tables.files import STANDARD_STREAM, counted, located

if TYPE_CHECKING:
    from samegrain.review.subject import Subject


@connected
@grouped
def review(
    sg: Client,
    context: Context,
    matching: Matching,
    inputs: Inputs,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="One to deduplicate, or more to link.")
    ] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Review this dataset instead of files.")] = None,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Stored with each answer.  [default: your login name]")
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 for any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, besides printing its address.")] = True,
) -> None:
    """Open a page on which you answer doubtful pairs, correct clusters and download the result.

    Each answer is saved at once to --labels, by default NAME.labels.csv beside the file, and the next review goes on
    from there. A dataset stores yes and no itself, as decisions. Ctrl-C ends it.
    """
    from samegrain.datasets.decisions import check_reviewer
    from samegrain.review.server import Server
    from samegrain.review.session import Session

    name = getpass.getuser() if reviewer is None else reviewer
    check_reviewer(name)
    subject = _subject(sg, files or [], dataset, matching, inputs, _flags(context.params, ("server", "certs")))
    with progress_bar():
        session = Session(subject, name)
    if session.answers:
        note(f"Going on from {counted(len(session.answers), 'earlier answer')}.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with closing(session), tempfile.NamedTemporaryFile("w", prefix="samegrain-review-", suffix=".html") as forward:
        server = Server(session, port)
        print(server.url, flush=True)
        kept = f"the dataset {dataset}" if dataset else subject.labels.path
        print(f"The review is at that address until you press Ctrl-C. Answers are saved to {kept}.", file=sys.stderr)
        if browser:  # through a private file, since other users can read a browser's command line
            print(f'<meta http-equiv="refresh" content="0; url={html.escape(server.url)}">', file=forward, flush=True)
            threading.Thread(target=webbrowser.open, args=[Path(forward.name).as_uri()], daemon=True).start()
        server.run()


def _subject(
    sg: Client, files: list[str], dataset: str | None, matching: Matching, inputs: Inputs, connection: list[str]
) -> "Subject":
    from samegrain.review.dataset import Dataset
    from samegrain.review.files import Files, Origin, default_labels

    if bool(files) == (dataset is not None):
        raise InvalidInput("Give either the files to review, or --dataset NAME.", "INVALID_OPTIONS")
    if STANDARD_STREAM in files:
        raise InvalidInput(
            "A review is taken up again later, so it needs a file, not standard input.", "INVALID_OPTIONS"
        )
    if len(matching.labels or ()) > 1:
        raise InvalidInput("A review keeps its answers in one file: give --labels once.", "INVALID_OPTIONS")
    labels = located(matching.labels[0]) if matching.labels else None
    matching = replace(matching, labels=None)
    if dataset is not None:
        if (matching, inputs) != (Matching(), Inputs()):
            raise InvalidInput("A dataset has its own options: change them on the page.", "INVALID_OPTIONS")
        return Dataset(sg, dataset, labels or Path(f"{dataset}.dataset.labels.csv"), connection)
    reading = [name for name in vars(inputs) if name not in vars(Tables())]  # those two go into the URLs
    pairs = {name: without_secrets(path) for name in ("must_match", "never_match") if (path := getattr(matching, name))}
    flags = _flags(vars(inputs), reading) + _flags(pairs, pairs) + connection
    tables = inputs.read(files := inputs.locate(files))
    files = [*map(without_secrets, files)]
    labels = labels or default_labels(files, tables, matching.id, inputs.sheet or ())
    subject = Files(sg, tables, matching.options(), labels, Origin(files, flags, matching.recipe))
    if subject.settings.exists():
        note(f"Going on with the settings in {subject.settings}.")
    return subject


def _flags(given: dict[str, Any], names: Any) -> list[str]:
    """As they were typed."""
    return [
        word
        for name in names
        if given[name] is not None
        for value in (given[name] if isinstance(given[name], list) else [given[name]])
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]
