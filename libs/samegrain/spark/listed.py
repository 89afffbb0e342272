"""Finds the rows of the pairs that the user named by their ids."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.matching.clustering import cluster
from samegrain.matching.columns.names import find_columns, find_rows
from samegrain.matching.compare.fields import sample_rows
from samegrain.matching.labels.learning import MOST_LABELS
from samegrain.matching.labels.review import decided_pairs, not_sure_rows
from samegrain.matching.options import Options
from samegrain.spark.parts import Parts
from samegrain.spark.post import Array, Messages, Post


class Listed(NamedTuple):
    """Pairs of rows, each shaped (pairs, 2). A label is also a decision about its own pair."""

    must: Array
    never: Array
    groups: Array
    """Each has the first row of a group that must match, then another row of it."""
    skipped: Array
    """Those that decide nothing, and are not asked again."""
    labelled: Array
    """Those that are learned from."""
    labels: Sequence[tuple[str, str, bool]]


def listed_ids(options: Options) -> pa.Array:
    """Any id that one of the user's pairs may mean."""
    pairs = *options.must_match, *options.never_match, *options.labels, *options.not_sure, *options.sample
    names = {str(name) for pair in pairs for name in pair[:2]}
    names |= {name.removeprefix(f"{source}:") for name in names for source in options.sources}
    return pa.array([*names], pa.string())


def id_tables(empty: Sequence[pa.Table], options: Options, ids: pa.Array, tables: Array) -> list[pa.Table]:
    """For `find_rows`: of each table, an id column with its share of the `ids`."""
    headers = find_columns(empty, options.id or "")
    return [pa.table({own.column_names[headers[at]]: ids.filter(tables == at)}) for at, own in enumerate(empty)]


def find_listed(stored: Messages, parts: Parts, empty: Sequence[pa.Table], options: Options, learning: bool) -> Listed:
    must, never = decided_pairs(options, True), decided_pairs(options, False)
    labels = [options.labels[at] for at in sample_rows(len(options.labels), MOST_LABELS)] if learning else []
    if not len(names := listed_ids(options)):
        none = np.empty((0, 2), np.int32)
        return Listed(none, none, none, none, none, ())
    found = [*stored.only("ids").each(partial(_find_ids, parts, names)).collect().objects("found")]
    ids, rows = (pa.concat_arrays(own) for own in zip(*found, strict=True))
    tables = parts.table(np.asarray(rows))
    named, rows = id_tables(empty, options, ids, tables), np.asarray(rows)[np.argsort(tables, kind="stable")]
    joined, apart, labelled = (find_rows(named, options.id, pairs, options.sources) for pairs in (must, never, labels))
    firsts = cluster("components", len(rows), *np.empty((3, 0)), cut=1, must=joined, never=apart)[0]
    groups = np.column_stack([rows[firsts], rows])[rows[firsts] != rows]
    skipped = not_sure_rows(named, replace(options, not_sure=[*options.not_sure, *(own[:2] for own in options.sample)]))
    return Listed(rows[joined], rows[apart], groups, rows[skipped], rows[labelled], labels)


def _find_ids(parts: Parts, names: pa.Array, post: Post) -> None:
    [ids] = map(pa.concat_arrays, post.objects("ids"))
    wanted = pc.is_in(ids, names)
    post.put("found", (ids.filter(wanted), pa.array(parts.rows(post.part)).filter(wanted)))
