"""Scores networks on the public sets, through the product's own steps."""

from typing import NamedTuple

import numpy as np

from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.summary import doubts
from samegrain.matching.evaluation import compare
from samegrain.matching.model.network import Networks
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from training.generators import Labelled


class Score(NamedTuple):
    name: str
    precision: float
    recall: float
    f1: float
    unsure: bool
    sure_precision: float | None
    """Of the merged pairs that scored 0.99 or more."""


def score(data: Labelled, networks: Networks) -> Score:
    index = fit_index(data.tables, Options(), SerialRunner(), networks)
    pairs = scored_pairs(index, SerialRunner()).pairs
    labels = recluster(index, pairs).labels
    found = compare(labels, data.entities, np.arange(index.size) >= index.split if index.split else None).pairwise
    sure = pairs.take((probability(pairs.score) >= 0.99) & (labels[pairs.left] == labels[pairs.right]))
    right = float(np.mean(data.entities[sure.left] == data.entities[sure.right])) if len(sure.left) else None
    return Score(data.kind, found.precision, found.recall, found.f1, bool(doubts(index.model, pairs, labels)), right)
