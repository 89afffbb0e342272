"""A dataset as one file: a ZIP archive, not compressed again, of its manifest and its parts.

It has no earlier values of any record, so a restored dataset cannot be rolled back to before the dump.
"""

import zipfile
from typing import IO

import numpy as np

from samegrain.datasets.history.retention import without_history
from samegrain.datasets.matcher import is_outdated, reopened
from samegrain.datasets.pages import PAGE_ROWS, TEXT
from samegrain.datasets.storage.formats import read_manifest, read_version
from samegrain.datasets.storage.parts import Part, differences
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput

MANIFEST = "head.json"


def dump(version: Version, file: IO[bytes]) -> None:
    version = without_history(version, version.manifest.version)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, version.manifest.model_dump_json())
        for kind, number, data in differences(None, version):
            archive.writestr(f"{kind}/{number}", data)


def read_dump(file: IO[bytes]) -> Version:
    try:
        version = _read(file)
        if not is_outdated(version):
            reopened(version, None)  # so that no dataset is made which could not be used
    except (zipfile.BadZipFile, InvalidInput, ValueError, LookupError, TypeError, EOFError, NotImplementedError):
        raise InvalidInput("This is not a dump of a dataset, or it is damaged.", "NOT_A_DUMP") from None
    return version


def _read(file: IO[bytes]) -> Version:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1 for member in archive.infolist()):
            raise ValueError
        manifest = read_manifest(archive.read(MANIFEST))
        places = [name.split("/") for name in archive.namelist() if name != MANIFEST]
        version = read_version(manifest, (Part(k, int(n), archive.read(f"{k}/{n}")) for k, n in places))
    pages, verdicts = version.pages.pages, version.verdicts
    counts = np.bincount(version.sources, minlength=len(manifest.sources))
    sound = (
        0 < manifest.earliest == manifest.version >= manifest.model_version
        and all(len(page) == PAGE_ROWS for page in pages[:-1])
        and all(len(page) == log.page_size for log in (version.changes, version.writes) for page in log.pages[:-1])
        and all(kind == TEXT for page in pages for kind in page.schema.types)
        and counts.tolist() == [source.records for source in manifest.sources]
        and (version.entities > 0).all()
        and all(((verdicts[end] >= 0) & (verdicts[end] < len(version.entities))).all() for end in ("first", "second"))
        and all(
            0 <= author < len(manifest.authors) for author in np.unique(verdicts["author"][verdicts["time_ms"] != 0])
        )
        and (version.writes.since()["source"] < len(manifest.sources)).all()
        and (manifest.events, manifest.decisions) == (len(version.feed), len(version.decisions))
        and manifest.erased == len(version.erased)
        and bool(version.model) == bool(manifest.records)
    )
    if not sound:
        raise ValueError
    return version
