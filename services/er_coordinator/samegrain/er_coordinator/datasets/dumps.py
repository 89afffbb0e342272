"""A dataset as one file: a ZIP archive, not compressed again, of its head and its parts."""

import io
import secrets
import time
import zipfile
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from samegrain.er_coordinator.datasets.head import Head, checked_name
from samegrain.er_coordinator.datasets.identity import MERGED
from samegrain.er_coordinator.datasets.keeper import Keeper
from samegrain.er_coordinator.datasets.matcher import open_matcher
from samegrain.er_coordinator.datasets.pages import PAGE_ROWS, TEXT
from samegrain.er_coordinator.datasets.parts import Part, assemble, differences
from samegrain.er_coordinator.datasets.version import Version
from samegrain.errors import InvalidInput, LimitExceeded, WrongState

HEAD = "head.json"
CLOCK_SKEW_MS = 10_000


def dump(version: Version) -> memoryview:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(HEAD, version.head.to_json())
        for kind, number, data in differences(None, version):
            archive.writestr(f"{kind}/{number}", data)
    return file.getbuffer()


def restore(keeper: Keeper, name: str, pieces: Iterable[bytes], most_mb: int) -> Head:
    checked_name("dataset", name)
    file = io.BytesIO()
    for piece in pieces:
        if file.tell() + len(piece) > most_mb << 20:
            raise LimitExceeded(f"A dump has at most {most_mb:,} MB; see --max-dump-mb.", "INPUT_TOO_LARGE")
        file.write(piece)
    try:
        version = _read(file)
        open_matcher(version, None)  # so that no dataset is made which could not be used
    except (zipfile.BadZipFile, InvalidInput, ValueError, LookupError, TypeError, EOFError, NotImplementedError):
        raise InvalidInput("This is not a dump of a dataset, or it is damaged.", "NOT_A_DUMP") from None
    _outwait(keeper, int(max(version.entities.max(initial=0), version.feed["entity"].max(initial=0))))
    head = replace(version.head, name=name, uid=secrets.token_hex(8), stamp=secrets.token_hex(16), jobs=())
    keeper.storage.create(replace(version, head=head))
    return head


def _read(file: io.BytesIO) -> Version:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1 for member in archive.infolist()):
            raise ValueError
        head = Head.from_json(archive.read(HEAD))
        places = [name.split("/") for name in archive.namelist() if name != HEAD]
        version = assemble(Version(head), head, (Part(k, int(n), archive.read(f"{k}/{n}")) for k, n in places))
    pages, decisions, merges = version.pages.pages, version.decisions, version.feed[version.feed["kind"] == MERGED]
    counts = np.bincount(version.sources[version.rows()], minlength=len(head.sources))
    sound = (
        head.version > 0
        and all(len(page) == PAGE_ROWS for page in pages[:-1])
        and all(kind == TEXT for page in pages for kind in page.schema.types)
        and counts.tolist() == [source.records for source in head.sources]
        and (version.entities >= 0).all()
        and all((decisions[end] >= 0).all() and version.entities[decisions[end]].all() for end in ("first", "second"))
        and (merges["other"] < merges["entity"]).all()
        and (head.events, head.decisions) == (len(version.feed), len(decisions))
        and bool(version.model) == bool(head.records)
    )
    if not sound:
        raise ValueError
    return version


def _outwait(keeper: Keeper, highest: int) -> None:
    """IDs rise with time. Once new ones are above all of the dump's, none can repeat them or pass for older."""
    layout = keeper.ids.layout()
    while (fresh := int(keeper.draw(1)[0])) >> layout.time_shift <= highest >> layout.time_shift:
        if (highest - fresh) >> layout.time_shift > CLOCK_SKEW_MS:
            try:
                layout.require_passed(highest, fresh >> layout.time_shift)
            except WrongState as error:
                raise WrongState(f"The dump's IDs could be issued again here. {error}.", "IDS_AHEAD") from None
        time.sleep(0.01)
