"""Learns a model for records that are mostly free text: their similarity, corrected by details and other fields.

Similarity picks likely matches, these show which fields and details can be trusted, and that picks better matches.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.cuts import USUAL_CUT, dedupe_cut, link_cut, merge_weights
from samegrain.matching.auto.evidence import Evidence, gather
from samegrain.matching.auto.index import Index, distinct_pairs, join_pairs
from samegrain.matching.auto.rivalry import against_rivals, ranks
from samegrain.matching.auto.weighing import USUAL_MATCH, bounded, log_ratios, rounded, shares
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.compare.frequencies import spread
from samegrain.matching.compare.records import Records
from samegrain.matching.model.model import CODE, DATE, LIST, MISSING, NAME, NUMBER, PARTIAL, PROSE, TEXT, Model
from samegrain.matching.model.regression import design, regress
from samegrain.matching.work import Runner

SLOPE_BITS = 30.0
SHARES = {TEXT: 1.0, NAME: 0.25, CODE: 0.125, DATE: 0.0625, NUMBER: 0.0625, PROSE: 0.0625, LIST: 0.0}
PROBES = 5000
NEIGHBOURS = 6
_DOUBTFUL_BITS = -9.0
_LEAST_PROBES = 50
_CENTRE = 0.6
"""The similarity at which a link's regression starts from even odds."""
ROUNDS = 3
DAMPING, MOST_SUPPORT = 0.7, 2.0
"""A field's evidence overlaps the similarity's, so it counts in part, and for a match only up to these bits."""
COMMON_SHARE = 0.15
"""Of records that have a duplicate. Well below it, a few look-alikes could pass for the typical match."""
COMMONNESS_BITS = 3.0
MOST_LIFT_BITS = 5.5
"""That a link's score gains for having no rival."""

# For each of DETAILS. Two records that each have a figure or a word of their own are usually two things.
_USUAL_DETAILS = (0, 0, 0, -0.6, -9, -9, 0), (0, 0, 0, -0.3, -3, -3, 0), (0, 0, 0, 0, -1.5, -1.5, 0)
_USUAL_OTHERS = np.array([0, 0.1, 0.02, 0.03, 0.15, 0.7, 0.01])
_AGREEMENT = np.array([0, 1, 0.9, 0.7, 0.3, 0, 0.7])


def start_text(model: Model, records: Records) -> Model:
    """Enough of a model to find candidates with."""
    kinds = [field.kind for field in model.fields]
    kinds = [TEXT if kind == NAME and TEXT not in kinds else kind for kind in kinds]
    fields = tuple(
        replace(field, kind=kind, share=SHARES[kind]) for field, kind in zip(model.fields, kinds, strict=True)
    )
    # The main text is one that nearly every record has, and of those the most varied.
    columns = records.hashes[spread(records.size, 2000)].T
    filled = (columns != 0).sum(axis=1) * np.array([field.share for field in fields])
    main = max(np.flatnonzero(filled >= 0.95 * filled.max()), key=lambda at: len(set(columns[at].tolist())))
    model = replace(model, method="text", fields=fields, main=fields[main].name)
    return replace(model, details=_USUAL_DETAILS, slope=SLOPE_BITS, prior=-0.7 * SLOPE_BITS)


def weigh_text(index: Index, runner: Runner) -> Model:
    rivalry = bool(index.split) and index.model.duplicates != "both"
    probes = _asking_rows(index) if rivalry else spread(index.size, PROBES)
    found, _ = index.candidates(runner, "sample", probes, -1e9)
    found = found.take((ranks(found.left, found.score) < NEIGHBOURS) | ((found.score > _DOUBTFUL_BITS) & (not rivalry)))
    if rivalry:
        partners = np.unique(found.right[ranks(found.left, found.score) < 2])
        back, _ = index.candidates(runner, "sample partners", partners, -1e9)
        found = distinct_pairs(join_pairs([found, back.take(ranks(back.left, back.score) < NEIGHBOURS // 2)]))
        found = found if probes[0] < index.split else Pairs(found.right, found.left, found.score)
    evidence = gather(index, runner, "learn", found.left, found.right)
    likely = (ranks(found.left, found.score) == 0) * Model.probability(found.score + 0.2 * SLOPE_BITS)
    model = _reshared(index.model, evidence, likely, len(probes))
    if model is not index.model:
        evidence = gather(replace(index, model=model), runner, "learn again", found.left, found.right)
    if not rivalry:
        return _from_copies(model, evidence, len(probes))
    asking, other = (index.split, index.size - index.split)[:: 1 if probes[0] < index.split else -1]
    return _from_rivals(model, evidence, probes, asking / other)


def _asking_rows(index: Index) -> NDArray[np.int32]:
    """From the table whose rows are likelier to be their best candidate's best: without duplicates, else smaller."""
    right = index.size - index.split
    if {"left": False, "right": True}.get(index.model.duplicates, index.split <= right):
        return spread(index.split, PROBES // 2)
    return spread(right, PROBES // 2) + np.int32(index.split)


def _from_copies(model: Model, evidence: Evidence, rows: int) -> Model:
    """Where a record can have any number of matches, the nearest pairs stand for the rest."""
    fields, main = len(model.fields), model.main_field
    weights = model.scorer.weights.astype(np.float64)
    clean = evidence.levels[:, fields:].max(axis=1) < PARTIAL
    commonness, trust = 0.0, 1.0
    for turn in range(ROUNDS + 1):
        terms = sum(weights[at][levels] for at, levels in enumerate(evidence.levels.T))
        closeness = evidence.similarity + (terms + commonness * evidence.rarity[:, main]) / SLOPE_BITS
        stakes = merge_weights(evidence.left, closeness)
        cut = max(dedupe_cut(closeness, stakes, clean), USUAL_CUT * (1 - trust))
        if turn < ROUNDS:
            match = Model.probability(SLOPE_BITS * (closeness - cut))
            trust = _trust((stakes * match).sum(), rows)
            weights[:fields] = _field_weights(model, evidence, match, stakes, trust)
            commonness = round(COMMONNESS_BITS * (1 - trust), 2) * (fields > 1)
    return replace(_with(model, weights, SLOPE_BITS, -SLOPE_BITS * cut), commonness=commonness)


def _field_weights(
    model: Model, evidence: Evidence, match: NDArray[Any], stakes: NDArray[Any], trust: float
) -> NDArray[np.float64]:
    """Matches against near misses. The less the matches are trusted, the more a disagreement counts."""
    # All of a record's matches count alike, or the fields that rank them would vouch for themselves.
    matches_of_row = np.maximum(np.bincount(evidence.left, match), 1)[evidence.left]
    m = _match_shares(evidence, match / matches_of_row / 2, trust)
    u = shares(evidence.level_counts(stakes * (1 - match)) + 20 * _USUAL_OTHERS)
    weights = np.minimum((1.5 - (1.5 - DAMPING) * trust) * log_ratios(m, u), MOST_SUPPORT)
    # An average match gains nothing, so that 1 stays the top of the scale.
    weights -= np.maximum((weights * m).sum(axis=1, keepdims=True), 0)
    weights[:, MISSING] = 0
    # A lone text is the similarity already, and with few duplicates equal titles would vouch for themselves.
    weights[model.main_field] *= trust > 0.7 and (model.scorer.kinds == TEXT).sum() > 1
    return bounded(model, weights[: len(model.fields)])


def _from_rivals(model: Model, evidence: Evidence, probes: NDArray[np.int32], size_ratio: float) -> Model:
    """Where a record has one partner, its other candidates are known not to match: regression learns from those.

    It gives the odds of any candidate. Those of one without a rival are lifted, the more of the tables is matched.
    """
    asking = np.isin(evidence.left, probes)
    features = design(evidence.levels, evidence.similarity - _CENTRE, np.ones(len(asking)))
    start = np.append(model.scorer.weights, [SLOPE_BITS, 0])
    free = np.ones_like(model.scorer.weights)
    free[:, MISSING] = free[model.main_field] = 0
    variance = np.append(free, [16, 100])
    # The asking table is the left one here, whichever it is in the input.
    duplicates = "none" if model.duplicates == "none" else "right"
    weights, most = start, np.inf
    for turn in range(ROUNDS + 1):
        scores = features @ weights
        cut = link_cut(evidence.left, evidence.right, _CENTRE + scores / SLOPE_BITS, asking)
        lift = min(SLOPE_BITS * (_CENTRE - cut), most)
        if turn < ROUNDS and len(probes) >= _LEAST_PROBES:
            lifted = Pairs(evidence.left, evidence.right, (scores + lift).astype(np.float32))
            match = Model.probability(against_rivals(lifted, duplicates))
            weights = start + regress(features[asking], (features @ start)[asking], match[asking], variance)
            matched = np.minimum(np.bincount(evidence.left, match * asking), 1).sum() / (len(probes) + 5)
            most = min(0.8 - 0.75 * np.log2((1 - matched) * (1 - min(matched * size_ratio, 0.99))), MOST_LIFT_BITS)
    slope = max(weights[-2], 1)
    return _with(model, weights[:-2].reshape(model.scorer.weights.shape), slope, weights[-1] - _CENTRE * slope + lift)


def _trust(matches: float, rows: int) -> float:
    return float(matches**2 / (matches**2 + (COMMON_SHARE * rows + 3) ** 2))


def _match_shares(evidence: Evidence, matches: NDArray[Any], trust: float) -> NDArray[np.float64]:
    return np.asarray(trust * shares(evidence.level_counts(matches) + 5 * USUAL_MATCH) + (1 - trust) * USUAL_MATCH)


def _reshared(model: Model, evidence: Evidence, matches: NDArray[Any], rows: int) -> Model:
    """Text that matches disagree in, such as a note or a venue's two spellings, counts for less."""
    agreement = (_match_shares(evidence, matches, _trust(matches.sum(), rows)) * _AGREEMENT).sum(axis=1)
    fields = tuple(
        replace(field, share=max(round(16 * agreement[at] ** 2) / 16, 1 / 16))
        if field.kind == TEXT and at != model.main_field and agreement[at] < 0.5
        else field
        for at, field in enumerate(model.fields)
    )
    return model if fields == model.fields else replace(model, fields=fields)


def _with(model: Model, weights: NDArray[Any], slope: float, prior: float) -> Model:
    fields = tuple(replace(field, weights=rounded(row)) for field, row in zip(model.fields, weights, strict=False))
    details = tuple(map(rounded, weights[len(fields) :]))
    return replace(model, fields=fields, details=details, slope=round(float(slope), 2), prior=round(float(prior), 2))
