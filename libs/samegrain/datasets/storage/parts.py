"""A version as bytes. Only the parts that differ from the version before are written, or read.

| kind      | number  | holds                                                                 |
|-----------|---------|-----------------------------------------------------------------------|
| records   | page    | an Arrow IPC stream                                                   |
| changes   | page    | CHANGEs, which in order give each row's source, entity and score      |
| writes    | page    | WRITEs                                                                |
| feed      | page    | EVENTs                                                                |
| decisions | 0       | DECISIONs                                                             |
| erased    | 0       | tombstones                                                            |
| model     | version | what `model_to_bytes` gave                                            |
| links     | version | what `links_to_bytes` gave                                            |
| settings  | version | the manifest of each version that changed its settings, or its model  |

The last three are kept for as long as a rollback may need them. Only the records hold users' values or ids.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from samegrain.datasets.entity_ids import EVENT
from samegrain.datasets.history.log import Log
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.pages import Pages
from samegrain.datasets.version import DECISION, Version
from samegrain.tables.formats.arrow_ipc import decode_table

FEED_PAGE = 1024
MODEL_KINDS = ("model", "links")
KINDS_BY_ROW = ("records", "changes", "decisions")
"""Those that are replaced altogether when the rows are renumbered."""
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Part(NamedTuple):
    kind: str
    number: int
    data: bytes


def kept(old: Version | None, manifest: Manifest) -> Version:
    """What a later version can reuse of `old`."""
    # The dataset was deleted and created again, or the database was restored from a backup.
    if not old or old.manifest.uid != manifest.uid or old.manifest.version >= manifest.version:
        return Version(manifest.but(version=0))
    if manifest.rebuilt <= old.manifest.version:
        return old
    return Version(old.manifest, feed=old.feed, model=old.model, links=old.links, writes=old.writes, erased=old.erased)


def differences(old: Version | None, new: Version) -> Iterator[Part]:
    manifest, old = new.manifest, kept(old, new.manifest)
    yield from (Part("records", at, _packed(page)) for at, page in _new_pages(old.pages.pages, new.pages.pages))
    for kind, before, after in (("changes", old.changes, new.changes), ("writes", old.writes, new.writes)):
        yield from (Part(kind, at, page.tobytes()) for at, page in _new_pages(before.pages, after.pages))
    if len(new.feed) > len(old.feed):
        for start in range(len(old.feed) // FEED_PAGE * FEED_PAGE, len(new.feed), FEED_PAGE):
            yield Part("feed", start // FEED_PAGE, new.feed[start : start + FEED_PAGE].tobytes())
    for kind, was, now in (("decisions", old.verdicts, new.verdicts), ("erased", old.erased, new.erased)):
        if was is not now and not np.array_equal(was, now):
            yield Part(kind, 0, now.tobytes())
    if retrained := not old.manifest.version or old.manifest.model_version != manifest.model_version:
        yield Part("model", manifest.model_version, new.model)
        yield Part("links", manifest.model_version, new.links)
    if retrained or old.manifest.settings != manifest.settings:
        yield Part("settings", manifest.version, manifest.model_dump_json().encode())


def assemble(old: Version, manifest: Manifest, parts: Iterable[Part]) -> Version:
    """The version that `parts` make of `old`, which is what `kept` gave."""
    found: dict[str, dict[int, bytes]] = defaultdict(dict)
    for kind, number, data in parts:
        found[kind][number] = data
    pages = Pages(_with_pages(old.pages.pages, {at: decode_table(data) for at, data in found["records"].items()}))
    changes, writes = _extended(old.changes, found["changes"]), _extended(old.writes, found["writes"])

    more, later = (0, len(pages) - len(old.pages)), changes.since(len(old.changes))
    sources, entities, scores = np.pad(old.sources, more), np.pad(old.entities, more), np.pad(old.scores, more)
    rows = later["row"]
    sources[rows], entities[rows], scores[rows] = later["source"], later["entity"], later["score"]

    feed = old.feed
    if found["feed"]:
        events = b"".join(data for _, data in sorted(found["feed"].items()))
        feed = np.concatenate([feed[: min(found["feed"]) * FEED_PAGE], np.frombuffer(events, EVENT)])
    return replace(
        old,
        manifest=manifest,
        pages=pages,
        sources=sources,
        entities=entities,
        scores=scores,
        verdicts=np.frombuffer(found["decisions"][0], DECISION) if found["decisions"] else old.verdicts,
        feed=feed,
        model=found["model"].get(manifest.model_version, old.model),
        links=found["links"].get(manifest.model_version, old.links),
        changes=changes,
        writes=writes,
        erased=np.frombuffer(found["erased"][0], "<i8") if found["erased"] else old.erased,
    )


def _new_pages(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    if old is not new:
        yield from ((at, page) for at, page in enumerate(new) if at >= len(old) or page is not old[at])


def _with_pages(old: Sequence[Any], new: Mapping[int, Any]) -> tuple[Any, ...]:
    by_number = dict(enumerate(old)) | dict(new)
    return tuple(by_number[number] for number in range(len(by_number)))


def _extended(log: Log, pages: Mapping[int, bytes]) -> Log:
    return Log(log.dtype, _with_pages(log.pages, {at: np.frombuffer(data, log.dtype) for at, data in pages.items()}))


def _packed(page: pa.Table) -> bytes:
    """Writes a copy: Arrow pads a slice with the bytes after it, which could keep a deleted record on disk."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, page.schema, options=_PACKED) as writer:
        writer.write_table(page.take(np.arange(len(page))))
    packed: bytes = sink.getvalue().to_pybytes()
    return packed
