"""The options that a dataset's model is learned with, which its manifest keeps, and what a load may do to them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.sources.reading import find_header, headers_only
from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import has_column
from samegrain.matching.options import CLUSTERINGS, RULES, Options

TRAINING_OPTIONS = ("on", "raw", "threshold", "recipe", *RULES)
_OF_COLUMNS, _BY_COLUMN = ("identifier", "must_agree", "ignore"), ("kind", "missing")


def training_options(options: Options) -> dict[str, Any]:
    """Those that are set, as a manifest holds them."""
    given = json.loads(options.to_json(defaults=False))
    return {name: given[name] for name in TRAINING_OPTIONS if name in given}


def check_fit_for_datasets(options: Options) -> None:
    fixed = {
        "scorer": options.scorer,
        "block": options.block,
        "clustering": options.clustering != CLUSTERINGS[0],
        "duplicates": options.duplicates,
        "no-duplicates": options.no_duplicates,
    }
    if refused := [name for name, given in fixed.items() if given]:
        raise InvalidInput(
            f"A dataset learns how to match, so it takes no --{refused[0]}. Rules, --on, --threshold and --recipe "
            "steer it.",
            "INVALID_OPTIONS",
        )


def pairings(manifest: Manifest, options: Options) -> tuple[list[str], Options]:
    """For a later source, DATASET=FILE in `on` or in a rule says which of its columns is which.

    Returns those, and the options without them.
    """

    def pairs(name: str) -> bool:
        return bool(manifest.records) and "=" in name and name not in manifest.columns

    paired = [name for name in (*options.identifier, *options.must_agree) if pairs(name)]
    if any(map(pairs, options.on)):
        return [*options.on, *paired], replace(options, on=())
    return paired, options


def under_dataset_columns(options: Options, manifest: Manifest, source: Source) -> Options:
    """The rules, which may name a column by the source's header for it."""
    alone = {own.columns[0]: name for name, own in source.readings.items() if len(own.columns) == 1 and not own.form}
    known = list(dict.fromkeys([*source.readings, *manifest.columns]))

    def column(name: str) -> str:
        if has_column(headers_only([*alone]), name):
            return alone[find_header([*alone], name)]
        if has_column(headers_only(known), name):
            return find_header(known, name)
        if "=" in name:
            return column(name.rpartition("=")[2])
        return name and find_header(list(dict.fromkeys([*alone, *known])), name)

    changes: dict[str, Any] = {rule: [*map(column, getattr(options, rule))] for rule in _OF_COLUMNS}
    changes |= {rule: [(column(name), value) for name, value in getattr(options, rule)] for rule in _BY_COLUMN}
    return replace(options, **changes)


def after_load(manifest: Manifest, given: Mapping[str, Any]) -> dict[str, Any]:
    """A load repeats the dataset's options or leaves them out. It may add rules for the columns that it brings."""
    if not manifest.records:
        return {**manifest.options, **given}
    options = dict(manifest.options)
    for name, value in given.items():
        added: Sequence[Any] = [own for own in value if own not in options.get(name, ())] if name in RULES else ()
        columns = added if name in _OF_COLUMNS else [own[0] if name in _BY_COLUMN else "" for own in added]
        if any(own in ("", *manifest.columns) for own in columns) if name in RULES else options.get(name) != value:
            flag = "recipe" if name == "synonyms" else name.replace("_", "-")
            raise InvalidInput(
                f"The dataset {manifest.name!r} was not trained with this --{flag}. Leave it out, or change it for all "
                f"the records with `samegrain dataset retrain {manifest.name} --{flag}`.",
                "INVALID_OPTIONS",
            )
        if added:
            options[name] = [*options.get(name, ()), *added]
    return options
