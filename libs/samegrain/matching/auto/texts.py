"""Learns a model for records that are mostly free text: their similarity, corrected by details and other fields.

Similarity picks likely matches, these show which fields and details can be trusted, and that picks better matches.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.cuts import dedupe_cut, link_cut, merge_weights
from samegrain.matching.auto.evidence import Evidence, gather
from samegrain.matching.auto.index import Index, distinct_pairs, join_pairs
from samegrain.matching.auto.model import CODE, DATE, DETAILS, LIST, MISSING, NAME, NUMBER, PROSE, TEXT, Model
from samegrain.matching.auto.rivalry import against_rivals, ranks
from samegrain.matching.auto.search import Pairs
from samegrain.matching.auto.weighing import USUAL_MATCH, log_ratios, rounded, shares
from samegrain.matching.work import Runner

SLOPE_BITS = 30.0
SHARES = {TEXT: 1.0, NAME: 0.25, CODE: 0.125, DATE: 0.0625, NUMBER: 0.0625, PROSE: 0.0625, LIST: 0.0}
K = dict(damp=0.7, up=2.0, mass=0.1, rounds=3, det=1.0, reshare=1)

# For each of DETAILS. Two records that each have a figure or a word of their own are usually two things.
_USUAL_DETAILS = np.array([[0, 0, 0, -0.6, -4.5, -4.5, 0], [0, 0, 0, -0.3, -2.4, -2.4, 0], [0, 0, 0, 0, -1.5, -1.5, 0]])
_USUAL_OTHERS = np.array([0, 0.1, 0.02, 0.03, 0.15, 0.7, 0.01])
_AGREEMENT = np.array([0, 1, 0.9, 0.7, 0.3, 0, 0.7])


def start_text(model: Model) -> Model:
    """Enough of a model to find candidates with."""
    fields = tuple(replace(field, share=SHARES[field.kind]) for field in model.fields)
    details = tuple(map(rounded, _USUAL_DETAILS))
    return replace(model, method="text", fields=fields, details=details, slope=SLOPE_BITS, prior=-0.7 * SLOPE_BITS)


def weigh_text(index: Index, runner: Runner, probes: NDArray[np.int32]) -> Model:
    found, _ = index.candidates(runner, "sample", probes, -1e9)
    if index.split:
        partners = np.unique(found.right[ranks(found.left, found.score) < 2])
        found = distinct_pairs(join_pairs([found, index.candidates(runner, "sample partners", partners, -1e9)[0]]))
        if probes[0] >= index.split:
            found = Pairs(found.right, found.left, found.score)
    found = found.take(
        np.minimum(ranks(found.left, found.score), ranks(found.right, found.score) if index.split else 99) < 8
    )
    evidence = gather(index, runner, "learn", found.left, found.right)
    model, fields = index.model, len(index.model.fields)
    asking = np.isin(found.left, probes)
    weights = np.concatenate([np.zeros((fields, _USUAL_DETAILS.shape[1])), _USUAL_DETAILS])
    for turn in range(K["rounds"] + 1):
        terms = sum(weights[at][evidence.levels[:, at]] for at in range(len(weights)))
        closeness = evidence.similarity + terms / SLOPE_BITS
        if index.split:
            cut = link_cut(evidence.left, evidence.right, closeness, asking)
            stakes = asking / (ranks(evidence.left, closeness) + 1.0)
            bits = against_rivals(Pairs(evidence.left, evidence.right, SLOPE_BITS * (closeness - cut)), "none")
        else:
            stakes = merge_weights(evidence.left, closeness)
            cut = dedupe_cut(closeness, stakes)
            bits = SLOPE_BITS * (closeness - cut)
        if turn == K["rounds"]:
            break
        match = Model.probability(bits)
        if (
            turn == 0
            and K["reshare"]
            and (reshared := _reshared(model, evidence, stakes * match, len(probes))) is not model
        ):
            model = reshared
            evidence = gather(replace(index, model=model), runner, "learn again", found.left, found.right)
        weights = _weights(model, evidence, stakes * match, stakes * (1 - match), len(probes))
    return replace(
        model,
        fields=tuple(replace(field, weights=rounded(row)) for field, row in zip(model.fields, weights, strict=False)),
        details=tuple(map(rounded, weights[fields:])),
        prior=round(-SLOPE_BITS * cut, 2),
    )


def _main_field(model: Model) -> int:
    """The text that varies most. It names the thing, whatever the likely matches suggest."""
    return max(range(len(model.fields)), key=lambda at: (model.fields[at].share, model.frequencies.typical[at]))


def _reshared(model: Model, evidence: Evidence, matches: NDArray[Any], rows: int) -> Model:
    """Text that matches disagree in, such as a note or a venue's two spellings, counts for less."""
    agreement = (shares(evidence.level_counts(matches) + (5 + K["mass"] * rows) * USUAL_MATCH) * _AGREEMENT).sum(axis=1)
    fields = tuple(
        replace(field, share=max(round(16 * agreement[at]) / 16, 1 / 16))
        if field.kind == TEXT and at != _main_field(model) and agreement[at] < 0.5
        else field
        for at, field in enumerate(model.fields)
    )
    return model if fields == model.fields else replace(model, fields=fields)


def _weights(model: Model, evidence: Evidence, matches: NDArray[Any], others: NDArray[Any], rows: int) -> NDArray[Any]:
    """A field is written off only on broad evidence: a few pairs that differ in it are likelier different things."""
    fields = len(model.fields)
    counts = evidence.level_counts(matches)
    m = shares(counts + (5 + K["mass"] * rows) * USUAL_MATCH)
    u = shares(evidence.level_counts(others) + 20 * _USUAL_OTHERS)
    weights = np.minimum(K["damp"] * log_ratios(m, u), K["up"])
    # The similarity already has what is in the main text. An average match gains nothing, so that 1 stays the top.
    weights[_main_field(model)] = 0
    weights[:fields] -= np.maximum((weights * m).sum(axis=1, keepdims=True), 0)[:fields] * K.get("centre", 1)
    weights[:, MISSING] = 0
    weights[fields:] = _USUAL_DETAILS * K["det"]
    assert len(weights) == fields + len(DETAILS)
    return weights
