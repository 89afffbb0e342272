"""The first step: from tables to a frozen model, and the index that the fit searched."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.jit import compiling_ahead
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.learning import Population, learn
from samegrain.matching.blocking.expressions import block_keys, parse_block
from samegrain.matching.blocking.keys import plan_search
from samegrain.matching.columns.layout import lay_out
from samegrain.matching.columns.names import find_columns, find_rows
from samegrain.matching.compare.frequencies import count_frequencies
from samegrain.matching.compare.records import encode_tables
from samegrain.matching.labels.learning import learn_from_labels, searching_for
from samegrain.matching.model import recipe
from samegrain.matching.model.model import Design, Model, unlearned
from samegrain.matching.model.network import Networks, load_networks
from samegrain.matching.options import Options
from samegrain.matching.work import Runner


@compiling_ahead("samegrain.matching.auto.later_kernels")
def fit_index(
    tables: Sequence[pa.Table], options: Options, runner: Runner, networks: Networks | None = None, closed: bool = False
) -> Index:
    """The tables' rows, in turn, under a model that is learned from them or read from `options.recipe`."""
    options = recipe.as_options(options).for_inputs([""] * len(tables))
    given = given_recipe(tables, options)
    passes = [block_keys(parse_block(expression, tables), tables, options.raw) for expression in options.block]
    blocks = np.column_stack(passes) if passes else None
    index = index_tables(tables, given, blocks, networks or load_networks(), closed)
    labelled = find_rows(tables, options.id, () if given.learned else options.labels, options.sources)
    matching = np.array([label[2] for label in options.labels], bool)
    if len(labelled):  # a recipe's search and weights are the user's own
        index = searching_for(index, runner, labelled[matching])
    return index.under(fit_model(index, given, options, runner, labelled))


def given_recipe(tables: Sequence[pa.Table], options: Options, sizes: Sequence[int] = ()) -> recipe.Recipe:
    """That of the options, or one with only a design. If the tables are samples, `sizes` has the rows of the whole."""
    if options.id:
        find_columns(tables, options.id)
    if options.recipe is None:
        fields, alignments, notes = lay_out(tables, options, sizes)
        given = recipe.Recipe(Design(fields, alignments, options.raw, notes=notes))
    else:
        given = recipe.loads_for(options, tables)
    distinct = {*given.design.distinct_tables, *map(options.sources.index, options.no_duplicates)}
    return given._replace(design=replace(given.design, distinct_tables=tuple(sorted(distinct))))


def fit_model(
    index: Index,
    given: recipe.Recipe,
    options: Options,
    runner: Runner,
    labelled: NDArray[np.int64],
    whole: Population | None = None,
) -> Model:
    """`labelled` has the rows of the options' labels, if they are to be learned from."""
    model = replace(index.model, duplicates=options.duplicates or index.model.duplicates)
    if not given.learned:
        model = replace(model, learned=learn(index, runner, whole))
    if len(labelled):
        matching = np.array([label[2] for label in options.labels], bool)
        model = replace(model, learned=learn_from_labels(index.under(model), runner, labelled, matching))
    return model if options.threshold is None else replace(model, cut=options.threshold)


def index_tables(
    tables: Sequence[pa.Table],
    given: recipe.Recipe,
    blocks: NDArray[Any] | None,
    networks: Networks,
    closed: bool = False,
) -> Index:
    design = given.design
    records = encode_tables(design.fields, tables, design.alignments, design.raw)
    counted = count_frequencies(design.fields, records)
    model = Model(
        **vars(design),
        search=given.search or plan_search(design.fields, counted, records, records.size),
        frequencies=counted,
        learned=given.learned or unlearned(len(design.fields)),
        networks=networks,
    )
    return Index.build(model, records, tuple(map(len, tables)) if len(tables) > 1 else (), blocks, closed)
