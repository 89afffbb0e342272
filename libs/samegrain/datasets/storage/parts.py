"""A version as bytes. Only the parts that differ from the version before are written, or read.

| kind      | number  | holds                                                                     |
|-----------|---------|---------------------------------------------------------------------------|
| records   | page    | an Arrow IPC stream                                                       |
| entities  | version | an ASSIGNMENT for each row that it changed; now and then, for all of them |
| feed      | page    | EVENTs                                                                    |
| decisions | 0       | DECISIONs                                                                 |
| model     | 0       | what `Model.to_bytes` gave                                                |

Only the records hold users' values or ids.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from samegrain.datasets.entity_ids import EVENT
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.pages import Pages
from samegrain.datasets.version import DECISION, Version
from samegrain.tables.formats.arrow_ipc import decode_table

ASSIGNMENT = np.dtype([("row", "<i4"), ("source", "<i2"), ("entity", "<i8"), ("score", "<f8")])
FEED_PAGE = 1024
COMPACT_EVERY = 1024
"""After this many versions, one full snapshot of the entities replaces their incremental parts."""
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Part(NamedTuple):
    kind: str
    number: int
    data: bytes


def kept(old: Version, manifest: Manifest) -> Version:
    """What a later version can reuse of `old`. If the rows have been renumbered since, that is only the feed."""
    # The dataset was deleted and created again, or the database was restored from a backup.
    if old.manifest.uid != manifest.uid or old.manifest.version >= manifest.version:
        return Version(replace(manifest, version=0))
    return old if manifest.rebuilt <= old.manifest.version else Version(old.manifest, feed=old.feed)


def obsolete_kinds(manifest: Manifest) -> list[str]:
    """The kinds whose earlier parts this version replaces altogether."""
    if manifest.rebuilt == manifest.version:
        return ["records", "entities", "decisions", "model"]
    return [] if manifest.version % COMPACT_EVERY else ["entities"]


def differences(old: Version | None, new: Version) -> Iterator[Part]:
    old = kept(old or new, new.manifest)
    for number, page in enumerate(new.pages.pages):
        if number >= len(old.pages.pages) or page is not old.pages.pages[number]:
            yield Part("records", number, _packed(page))

    size = 0 if "entities" in obsolete_kinds(new.manifest) else len(old.entities)
    changed = np.ones(len(new.entities), bool)
    changed[:size] = (old.entities[:size] != new.entities[:size]) | (old.scores[:size] != new.scores[:size])
    if len(rows := np.flatnonzero(changed)):
        assigned = np.rec.fromarrays([rows, new.sources[rows], new.entities[rows], new.scores[rows]], dtype=ASSIGNMENT)
        yield Part("entities", new.manifest.version, assigned.tobytes())

    if len(new.feed) > len(old.feed):
        for start in range(len(old.feed) // FEED_PAGE * FEED_PAGE, len(new.feed), FEED_PAGE):
            yield Part("feed", start // FEED_PAGE, new.feed[start : start + FEED_PAGE].tobytes())
    if not np.array_equal(old.decisions, new.decisions):
        yield Part("decisions", 0, new.decisions.tobytes())
    if old.model is not new.model:
        yield Part("model", 0, new.model)


def assemble(old: Version, manifest: Manifest, parts: Iterable[Part]) -> Version:
    """The version that `parts` make of `old`, which is what `kept` gave."""
    found: dict[str, dict[int, bytes]] = defaultdict(dict)
    for kind, number, data in sorted(parts):
        found[kind][number] = data
    by_number = dict(enumerate(old.pages.pages)) | {at: decode_table(data) for at, data in found["records"].items()}
    pages = Pages(tuple(by_number[number] for number in range(len(by_number))))

    more = 0, len(pages) - len(old.pages)
    sources, entities, scores = np.pad(old.sources, more), np.pad(old.entities, more), np.pad(old.scores, more)
    for data in found["entities"].values():
        assigned = np.frombuffer(data, ASSIGNMENT)
        rows = assigned["row"]
        sources[rows], entities[rows], scores[rows] = assigned["source"], assigned["entity"], assigned["score"]

    feed, decisions = old.feed, old.decisions
    if found["feed"]:
        feed = np.concatenate(
            [feed[: min(found["feed"]) * FEED_PAGE], np.frombuffer(b"".join(found["feed"].values()), EVENT)]
        )
    if found["decisions"]:
        decisions = np.frombuffer(found["decisions"][0], DECISION)
    return Version(manifest, pages, sources, entities, scores, decisions, feed, found["model"].get(0, old.model))


def _packed(page: pa.Table) -> bytes:
    """Writes a copy: Arrow pads a slice with the bytes after it, which could keep a deleted record on disk."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, page.schema, options=_PACKED) as writer:
        writer.write_table(page.take(np.arange(len(page))))
    packed: bytes = sink.getvalue().to_pybytes()
    return packed
