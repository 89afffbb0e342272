"""Learns each field's weights without labels: Fellegi and Sunter's model, fitted by expectation-maximisation.

Pairs are of three classes: matches, strangers, and kin, who agree as matches do except in the personal fields.
Without the third, a file of households would teach the model that given names do not matter.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.evidence import Evidence, gather, random_pairs
from samegrain.matching.auto.index import Index
from samegrain.matching.compare.comparison import FORGIVEN
from samegrain.matching.compare.frequencies import UNSEEN_ROWS, spread
from samegrain.matching.model.model import (
    CLOSE,
    CODE,
    DIFFERENT,
    EQUAL,
    MISSING,
    MOVED,
    NO_KIN,
    PARTIAL,
    TEXT,
    TYPO,
    VETO_BITS,
    Model,
)
from samegrain.matching.work import Runner

USUAL_MATCH = np.array([0, 0.72, 0.1, 0.05, 0.04, 0.08, 0.01])
"""How matches are expected to spread over the levels, until the data says otherwise."""
USUAL_PAIRS = 30
_USUAL_STRANGERS = np.array([0, 0.1, 0.2, 0.4, 2, 30, 0.2])
_USUAL_KIN = np.array([0, 0, 0, 0.02, 0.5, 0.48, 0])
_MOST_FOR_CODES = np.array([0, np.inf, 0, -2, -4, -4, -4])
MOST_CHANGED = 0.3
"""Of matches, that can disagree in a personal field. Any more are kin."""
LEAST_BITS = -8.0
"""No disagreement counts for more: any value can be wrong."""
OFTEN = 10
"""A value seen this many times is no longer just the copies of one record."""
PROBES = 6000
"""The rows whose candidates a fit learns from."""
ROUNDS = 15
RANDOM_PAIRS = 40_000


def weigh_fields(index: Index, runner: Runner) -> Model:
    probes = spread(index.size, PROBES)
    model, fields = index.model, len(index.model.fields)
    personal = np.array([field.personal for field in model.fields])
    chance = gather(index, runner, "sample strangers", *random_pairs(index, RANDOM_PAIRS))
    equal_by_chance = np.array(
        [_collision_rate(column) for column in index.records.hashes[spread(index.size, 200_000)].T]
    )

    def strangers(weights: NDArray[Any], matches: NDArray[Any]) -> NDArray[np.float64]:
        u = shares(chance.level_counts(weights)[:fields] + _USUAL_STRANGERS)
        u[:, EQUAL] = np.maximum(equal_by_chance - matches, equal_by_chance / 8)
        return u

    u = strangers(np.ones(len(chance.left)), np.zeros(fields))
    u = _with_kin(u, np.tile(_USUAL_KIN, (fields, 1)), model)
    weights, prior = (
        bounded(model, log_ratios(np.tile(USUAL_MATCH, (fields, 1)), u)),
        -np.log2(index.size + UNSEEN_ROWS),
    )
    kin = 0.0 if personal.any() and not personal.all() else NO_KIN
    found, _ = replace(index, model=_with(model, weights, prior, kin)).candidates(runner, "sample", probes, -1e9)
    near = gather(index, runner, "learn", found.left, found.right)
    pairs = (2 * index.possible_pairs / max(index.size, 1) + UNSEEN_ROWS) * max(len(probes), 1)
    for _ in range(ROUNDS):
        match, relative = _classes(near, model, weights, prior, kin)
        stranger = 1 - np.add(*_classes(chance, model, weights, prior, kin))
        counts = np.where(personal[:, None], *(near.level_counts(of)[:fields] for of in (match, match + relative)))
        m = shares(counts + USUAL_PAIRS * USUAL_MATCH)
        m[personal, PARTIAL:MOVED] *= np.minimum(
            MOST_CHANGED / m[personal, PARTIAL:MOVED].sum(axis=1, keepdims=True), 1
        )
        rate = (match.sum() + 1) / (pairs + 2)
        u = strangers(stranger, rate * m[:, EQUAL])
        if kin != NO_KIN:
            unproven = USUAL_PAIRS**2 / (USUAL_PAIRS + match.sum()) * _USUAL_KIN
            kin_levels = (near.level_counts(relative)[:fields] + unproven) / (relative.sum() + USUAL_PAIRS)
            kin = np.log2((match.sum() + 1) / (relative.sum() + 1))
            u = _with_kin(u, kin_levels, model)
        weights, prior = bounded(model, log_ratios(m, u)), np.log2(rate / (1 - rate))
    return _with(model, weights, prior, kin)


def bounded(model: Model, weights: NDArray[Any]) -> NDArray[np.float64]:
    """Within what is known beforehand: vetoes stay, and model numbers of one line are nearly alike by design."""
    codes = np.array([field.personal and field.kind == CODE for field in model.fields])
    weights = np.where(codes[:, None], np.minimum(weights, _MOST_FOR_CODES), weights)
    return np.where(model.scorer.weights[: len(weights)] == VETO_BITS, VETO_BITS, weights)


def _collision_rate(hashes: NDArray[np.uint32]) -> float:
    """The share of pairs with equal values, matches included.

    A value seen a few times is rarer than it looks. One seen often is not, and agreeing on it must prove little.
    """
    counts = np.unique(hashes[hashes != 0], return_counts=True)[1]
    rows = counts.sum() + UNSEEN_ROWS / (1 + (counts / OFTEN) ** 2)
    return float((counts * (counts - 1) / rows**2).sum() + UNSEEN_ROWS / (counts.sum() + UNSEEN_ROWS) ** 2)


def _with_kin(u: NDArray[Any], kin: NDArray[Any], model: Model) -> NDArray[np.float64]:
    """Kin share part of a full name, which strangers seldom do."""
    u, several = u.copy(), sum(field.personal for field in model.fields) > 1
    # Only a second personal field can show that a name which is merely close is another's.
    levels = slice(CLOSE if several else PARTIAL, DIFFERENT)
    for at, field in enumerate(model.fields):
        if field.personal and field.kind == TEXT:
            u[at, levels] = np.maximum(u[at], kin[at])[levels]
    return u


def shares(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Of the levels other than missing, which says nothing either way."""
    counts = np.array(counts, np.float64)
    counts[:, MISSING] = 0
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def log_ratios(m: NDArray[Any], u: NDArray[Any]) -> NDArray[np.float64]:
    """Weights in bits, such that a closer agreement never counts for less."""
    weights: NDArray[np.float64] = np.log2(np.maximum(m, 1e-12) / np.maximum(u, 1e-12))
    weights = np.maximum(weights, LEAST_BITS)
    weights[:, EQUAL:MOVED] = np.minimum.accumulate(weights[:, EQUAL:MOVED], axis=1)
    weights[:, MOVED] = np.clip(weights[:, MOVED], weights[:, DIFFERENT], weights[:, TYPO])
    return weights


def _field_terms(evidence: Evidence, model: Model, weights: NDArray[Any]) -> list[NDArray[np.float32]]:
    """What the kernel would make of each field with these weights."""
    position = {field.name: at for at, field in enumerate(model.fields)}
    terms = []
    for at in range(len(model.fields)):
        term = weights[at].astype(np.float32)[evidence.levels[:, at]]
        term = np.where(term > 0, np.maximum(term + evidence.rarity[:, at], 0), term)
        terms.append(term)
    for at, field in enumerate(model.fields):
        if field.implied_by:
            known = np.max([np.maximum(terms[position[cause]], 0) for cause in field.implied_by], axis=0)
            terms[at] = np.where(terms[at] > 0, np.maximum(terms[at] - known, 0), terms[at])
    return terms


def _classes(
    evidence: Evidence, model: Model, weights: NDArray[Any], prior: float, kin: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The probability that each pair is a match, and that it is kin."""
    # Half agreements teach nothing here: neighbours have many, and the class of matches would drift towards them.
    weights = np.where(np.arange(weights.shape[1]) == PARTIAL, np.minimum(weights, 0), weights)
    terms = _field_terms(evidence, model, weights)
    personal = [term for term, field in zip(terms, model.fields, strict=True) if field.personal]
    against = np.array(
        [np.minimum(term, 0) * (not field.personal) for term, field in zip(terms, model.fields, strict=True)]
    )
    total = np.float64(prior) + sum(terms) - FORGIVEN * (against.sum(axis=0) - against.min(axis=0))
    strangers = np.exp2(np.clip(-total, -200, 200))
    relatives = np.exp2(np.clip(-np.float64(kin) - sum(personal), -200, 200))
    match = 1 / (1 + strangers + relatives)
    return match, match * relatives


def _with(model: Model, weights: NDArray[Any], prior: float, kin: float) -> Model:
    fields = tuple(replace(field, weights=rounded(row)) for field, row in zip(model.fields, weights, strict=True))
    return replace(model, fields=fields, prior=round(float(prior), 2), kin=round(float(kin), 2))


def rounded(bits: NDArray[Any]) -> tuple[float, ...]:
    """As a recipe writes them, so that a replay scores exactly alike."""
    return tuple(round(float(value), 2) + 0.0 for value in bits)
