"""Creating a dataset from an uploaded dump."""

import io
import secrets
import time
from collections.abc import Iterable
from dataclasses import replace

from samegrain.datasets.manifest import Manifest
from samegrain.datasets.storage.dumps import read_dump
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.errors import LimitExceeded, WrongState
from samegrain.names import checked_name

CLOCK_SKEW_MS = 10_000


def restore(writer: DatasetWriter, name: str, pieces: Iterable[bytes], most_mb: int) -> Manifest:
    checked_name("dataset", name)
    file = io.BytesIO()
    for piece in pieces:
        if file.tell() + len(piece) > most_mb << 20:
            raise LimitExceeded(f"A dump has at most {most_mb:,} MB; see --max-dump-mb.", "INPUT_TOO_LARGE")
        file.write(piece)
    version = read_dump(file)
    _wait_for_larger_ids(writer, int(max(version.entities.max(initial=0), version.feed["entity"].max(initial=0))))
    manifest = replace(version.manifest, name=name, uid=secrets.token_hex(8), etag=secrets.token_hex(16), jobs=())
    writer.storage.create(replace(version, manifest=manifest))
    return manifest


def _wait_for_larger_ids(writer: DatasetWriter, highest: int) -> None:
    """Wait until new IDs exceed all of the dump's, so that none repeats one of them or sorts before it."""
    layout = writer.ids.layout()
    while (fresh := int(writer.draw(1)[0])) >> layout.time_shift <= highest >> layout.time_shift:
        if (highest - fresh) >> layout.time_shift > CLOCK_SKEW_MS:
            try:
                layout.require_passed(highest, fresh >> layout.time_shift)
            except WrongState as error:
                raise WrongState(f"The dump's IDs could be issued again here. {error}.", "IDS_AHEAD") from None
        time.sleep(0.01)
