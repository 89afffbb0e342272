"""Scores networks on the public sets, through the product's own steps."""

from typing import NamedTuple

import numpy as np

from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.evaluation import compare
from samegrain.matching.model.network import Networks
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from training.generators import Labelled


class Score(NamedTuple):
    name: str
    precision: float
    recall: float
    f1: float


def score(data: Labelled, networks: Networks, keep=None) -> Score:
    index = fit_index(data.tables, Options(), SerialRunner(), networks=networks)
    pairs = scored_pairs(index, SerialRunner()).pairs
    clusters = recluster(index, pairs)
    if keep:
        np.savez(keep, **pairs._asdict(), split=index.split, entities=data.entities)
    found = compare(clusters.labels, data.entities, np.arange(index.size) >= index.split if index.split else None)
    return Score(data.kind, found.pairwise.precision, found.pairwise.recall, found.pairwise.f1)
