"""Trains the network that `samegrain.matching.model.network` runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samegrain.matching.compare.features import FEATURES
from samegrain.matching.compare.levels import LEVELS
from samegrain.matching.model.context import FIELD_WIDTH, TABLE_WIDTH, Context
from training.episodes import Episode
from training.layers import DRAWS, Network, draw_examples, loss, optimise

COLUMN, HIDDEN, POOLED, RECORD, SUMMARY = 32, 48, 24, 48, 12
TABLES, PAIRS = 48, 20
"""In a batch, and of each table."""
NOISE = 0.08
"""Added to a context, so that a network cannot recognise a table by it."""
DROPOUT = 0.2


class Batch(NamedTuple):
    tables: Tensor
    columns: Tensor
    column_table: Tensor
    features: Tensor
    """With the level and its evidence."""
    row_column: Tensor
    row_pair: Tensor
    pair_table: Tensor


class PairNetwork(Network):
    def __init__(self) -> None:
        shapes = {
            "column": (FIELD_WIDTH, COLUMN),
            "table": (2 * COLUMN + TABLE_WIDTH, COLUMN),
            "role": (2 * COLUMN, HIDDEN),
            "shift": (HIDDEN, HIDDEN),
            "gate": (HIDDEN, 2 + POOLED),
            "setting": (COLUMN, RECORD),
            "field": (FEATURES + len(LEVELS) + 3, HIDDEN),
            "pooled": (HIDDEN, POOLED),
            "record": (2 * POOLED + 2, RECORD),
            "summary": (RECORD, SUMMARY),
            "score": (SUMMARY + 2, 1),
        }
        super().__init__(shapes)
        with torch.no_grad():
            for name in ("field", "pooled", "record", "summary"):
                torch.nn.init.kaiming_normal_(self[name].weight)
            self["score"].weight[0] = torch.tensor([1.0, -1.0] * (SUMMARY // 2) + [2.0, 0.5])
            self["summary"].bias += 0.5

    def forward(self, batch: Batch) -> Any:
        tables, pairs = len(batch.tables), len(batch.pair_table)
        columns = self.dense("column", batch.columns).relu()
        means = _sums(columns, batch.column_table, tables) / batch.column_table.bincount()[:, None]
        table = self.dense("table", means, _Largest.apply(columns, batch.column_table, tables), batch.tables).relu()
        table = torch.nn.functional.dropout(table, DROPOUT, self.training)
        columns = self.dense("role", columns, table.index_select(0, batch.column_table)).relu()
        gates = self.dense("gate", columns).sigmoid()
        hidden = self.dense("field", batch.features) + self.dense("shift", columns).index_select(0, batch.row_column)
        own = self.dense("pooled", hidden.relu_()).relu_() * gates[:, 2:].index_select(0, batch.row_column)
        direct = _sums(batch.features[:, -2:] * gates[:, :2].index_select(0, batch.row_column), batch.row_pair, pairs)
        pooled = _Largest.apply(own, batch.row_pair, pairs), (_sums(own, batch.row_pair, pairs) + 0.25).sqrt() - 0.5
        record = self.dense("record", *pooled, 1 + direct / (2 + direct.abs()))
        record = record + self.dense("setting", table).index_select(0, batch.pair_table)
        return self.dense("score", self.dense("summary", record.relu_()).relu_(), direct)[:, 0]


def _sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, values.shape[1]).index_add_(0, groups, values)


class _Largest(torch.autograd.Function):
    """The maximum of each group of rows, none negative. Its gradient is quicker than PyTorch's, which shares ties."""

    @staticmethod
    def forward(state: Any, values: Tensor, groups: Tensor, count: int) -> Tensor:
        places = groups[:, None].expand_as(values)
        largest = values.new_zeros(count, values.shape[1]).scatter_reduce_(0, places, values, "amax")
        state.save_for_backward(values == largest.index_select(0, groups), groups)
        return largest

    @staticmethod
    def backward(state: Any, gradient: Tensor) -> Any:
        chosen, groups = state.saved_tensors
        return gradient.index_select(0, groups) * chosen, None, None


def make_batch(episodes: Sequence[Episode], contexts: Sequence[Context], pairs: NDArray[np.int64]) -> Batch:
    """`pairs` has a row for each episode."""
    features, levels, fields, lengths = [], [], [], []
    widths = np.array([len(context.fields) for context in contexts])
    for episode, own, first in zip(episodes, pairs, np.cumsum(widths) - widths, strict=True):
        described = episode.sample.described
        starts = described.starts[own]
        counts = described.starts[own + 1] - starts
        ends = counts.cumsum()
        rows = (starts - ends + counts).repeat(counts) + np.arange(ends[-1])
        features.append(described.features[rows])
        levels.append(described.levels[rows])
        fields.append(described.fields[rows] + first)
        lengths.append(counts)
    level, column = np.concatenate(levels), np.concatenate(fields)
    joined = Context(
        np.concatenate([context.fields for context in contexts]), np.stack([own.table for own in contexts])
    )
    inputs = np.zeros((len(level), FEATURES + len(LEVELS) + 3), np.float32)
    np.multiply(np.concatenate(features), np.float32(1 / 255), out=inputs[:, :FEATURES])
    inputs[np.arange(len(level)), FEATURES + level], inputs[:, -3:] = 1, joined.evidence()[column, level]
    tables = np.arange(len(episodes))
    row_pair = np.arange(pairs.size).repeat(np.concatenate(lengths))
    parts = joined.table, joined.fields, tables.repeat(widths), inputs, column, row_pair, tables.repeat(pairs.shape[1])
    return Batch(*map(torch.from_numpy, parts))


def train_pairs(
    network: PairNetwork,
    episodes: Sequence[Episode],
    chances: NDArray[np.float64],
    contexts: Sequence[Context],
    scores: Sequence[NDArray[np.float32]],
    steps: int,
    rng: np.random.Generator,
) -> None:
    """`scores` are the last round's, and show which pairs are hard."""
    examples = [
        draw_examples(own, episode.matching, episode, rng) for episode, own in zip(episodes, scores, strict=True)
    ]
    drawn, weights = map(np.stack, zip(*examples, strict=True))
    matching = np.stack([episode.matching[own] for episode, own in zip(episodes, drawn, strict=True)]).astype(
        np.float32
    )

    def batch_loss() -> Tensor:
        chosen = rng.choice(len(episodes), TABLES, p=chances)
        places = chosen[:, None], rng.integers(DRAWS, size=(TABLES, PAIRS))
        batch = make_batch([episodes[at] for at in chosen], [contexts[at] for at in chosen], drawn[places])
        for part in (batch.columns, batch.tables):
            part += NOISE * torch.randn_like(part)
        return loss(network(batch), *(torch.from_numpy(own[places].ravel()) for own in (matching, weights)))

    optimise(network, steps, 6e-3, 0.1, batch_loss)
