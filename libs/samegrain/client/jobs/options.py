"""The keywords of `dedupe`, `link`, `lookup` and `submit`, typed for editors and type checkers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from samegrain.tables.options import ReadKeywords


class RunKeywords(TypedDict, total=False):
    """How a job is run. None of these changes its result."""

    balancer: str
    """How tasks are assigned to workers. The default is adaptive."""
    whole_blocks: bool
    """For a classic balancer: one task for each block, instead of tiles."""
    workers: int | None
    """The most workers to use."""
    request_id: str
    """Submitting the same request id again gives the same job."""
    names: Sequence[str]
    """The inputs' names in lists and reports, where they are frames."""


class ConnectorKeywords(TypedDict, total=False):
    """Which tables of databases to read, and where to write the result."""

    table: str | Sequence[str] | None
    """One for all the inputs that are databases, or one for each. A URL that ends in ?table=NAME needs none."""
    query: str | Sequence[str] | None
    """Likewise, instead of `table`."""
    out: str | os.PathLike[str] | None
    """A path or a URL for `Result.table`, checked before the job runs. The coordinator writes to a connection://."""
    out_table: str | None
    out_format: str | None
    replace: bool
    """Replace `out_table` if it exists."""


class JobKeywords(ReadKeywords, ConnectorKeywords, RunKeywords, total=False):
    """Adds the fields of `Options`, which describes each. They override any `options` given."""

    id: str | None
    on: str | Sequence[str]
    scorer: str | None
    threshold: float | None
    block: str | Sequence[str]
    raw: bool
    clustering: str
    keep_pairs: bool
    recipe: str | os.PathLike[str] | None
    labels: Iterable[tuple[object, object, bool]] | Any
    """Or files or frames with `left_id`, `right_id` and `match`, such as a filled-in `Result.review`."""
    must_match: Iterable[tuple[object, object]] | Any
    never_match: Iterable[tuple[object, object]] | Any
    review: int
    not_sure: Iterable[tuple[object, object]]
    review_sample: int
    sample: Iterable[tuple[object, object, bool, float, str]]
    keep_pool: bool
    duplicates: str | None
    no_duplicates: str | Sequence[str]
    sources: Sequence[str]
    top: int
    kind: Mapping[str, str] | Sequence[str | tuple[str, str]]
    identifier: str | Sequence[str]
    must_agree: str | Sequence[str]
    ignore: str | Sequence[str]
    missing: str | Mapping[str, str | Sequence[str]] | Sequence[str | tuple[str, str]]
    synonyms: Mapping[str, str | Sequence[str]] | Sequence[Sequence[str]]
    dataset: str | None
    source: str | None
    snapshot: bool
    dry_run: bool
    yes: bool
    with_erased: bool
    shard_by: str | None
