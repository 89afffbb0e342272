"""A dataset as one file: a ZIP archive, not compressed again, of its manifest and its parts."""

import io
import zipfile

import numpy as np

from samegrain.datasets.entity_ids import MERGED
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.matcher import open_matcher
from samegrain.datasets.pages import PAGE_ROWS, TEXT
from samegrain.datasets.storage.parts import Part, assemble, differences
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput

MANIFEST = "head.json"


def dump(version: Version) -> memoryview:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, version.manifest.to_json())
        for kind, number, data in differences(None, version):
            archive.writestr(f"{kind}/{number}", data)
    return file.getbuffer()


def read_dump(file: io.BytesIO) -> Version:
    try:
        version = _read(file)
        open_matcher(version, None)  # so that no dataset is made which could not be used
    except (zipfile.BadZipFile, InvalidInput, ValueError, LookupError, TypeError, EOFError, NotImplementedError):
        raise InvalidInput("This is not a dump of a dataset, or it is damaged.", "NOT_A_DUMP") from None
    return version


def _read(file: io.BytesIO) -> Version:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1 for member in archive.infolist()):
            raise ValueError
        manifest = Manifest.from_json(archive.read(MANIFEST))
        places = [name.split("/") for name in archive.namelist() if name != MANIFEST]
        version = assemble(Version(manifest), manifest, (Part(k, int(n), archive.read(f"{k}/{n}")) for k, n in places))
    pages, decisions, merges = version.pages.pages, version.decisions, version.feed[version.feed["kind"] == MERGED]
    counts = np.bincount(version.sources[version.rows()], minlength=len(manifest.sources))
    sound = (
        manifest.version > 0
        and all(len(page) == PAGE_ROWS for page in pages[:-1])
        and all(kind == TEXT for page in pages for kind in page.schema.types)
        and counts.tolist() == [source.records for source in manifest.sources]
        and (version.entities >= 0).all()
        and all((decisions[end] >= 0).all() and version.entities[decisions[end]].all() for end in ("first", "second"))
        and (merges["other"] < merges["entity"]).all()
        and (manifest.events, manifest.decisions) == (len(version.feed), len(decisions))
        and bool(version.model) == bool(manifest.records)
    )
    if not sound:
        raise ValueError
    return version
