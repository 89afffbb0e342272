"""Finds the fields that tell kin apart, and those that only repeat what another field says."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from samegrain.matching.auto.evidence import gather
from samegrain.matching.auto.frequencies import spread
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.model import DATE, DIFFERENT, EQUAL, MISSING, NAME, PARTIAL, TEXT, Model
from samegrain.matching.auto.records import Records
from samegrain.matching.work import Runner

# Enough common given names, from enough languages, to recognise a column of them. Few are also surnames or places.
_COMMON_NAMES = """
    aaron abdul adam agnieszka ahmed ahmet alberto alejandro alessandro alexander alexandre alfred ali alice amanda
    amelia amit amy ana andrea andreas andrew andrzej angela anil ann anna anne anthony antonio arthur ava ayse
    barbara ben benjamin betty bob brian bruno carlos carmen carol caroline catherine charles chloe chris christian
    christine christopher claudia daniel david deborah diego dmitry donald dorothy edward elena elizabeth ella emily
    emma eric erik ethan eva fatima fatma fernando francesco francisco francois frank frederick gabriel george
    giovanni giulia giuseppe grace hannah hans harry hassan heinz helen helga henry hiroshi ibrahim ingrid irina
    isabel isabella isabelle ivan jack jacob jacques james jan jane jason javier jean jennifer jens jessica joao
    johan johannes john jonathan jorge jose joseph joshua juan julia juliana julie jurgen karen karl katarzyna
    katherine kenneth kevin klaus krzysztof lars laura liam lily linda lisa luca lucas lucia lucy luis lukas manuel
    marco marcos margaret maria marie mario mark marta mary matthew mehmet mia michael michel michelle miguel mike
    mohamed mohammad mohammed monika muhammad mustafa nancy natalia nathalie nicholas nicolas nicole noah olga
    oliver olivia omar pablo paolo patricia patrick paul paulo pedro peter petra philippe pierre pieter piotr priya
    rachel rafael rahul rajesh rebecca ricardo richard robert roberto rosa ruth sabine samuel sandra sara sarah
    sergei sergio sofia sophia sophie stefan stephanie stephen steven sunil susan sven takashi thomas timothy tomasz
    ursula victor walter werner william wolfgang yuki александр алексеи анна андреи дмитрии елена иван ирина мария
    наталья ольга сергеи татьяна محمد احمد علي فاطمة
"""
_HOUSE_NUMBER = re.compile(r"^\d+[a-z]? |[a-z] \d+[a-h]?$|\b\d{4,6}\b")
_GIVEN_NAMES = frozenset(_COMMON_NAMES.split())


def with_personal_fields(model: Model, records: Records) -> Model:
    personal = _personal_fields(model, records)
    return replace(model, fields=tuple(replace(field, personal=field.name in personal) for field in model.fields))


def _personal_fields(model: Model, records: Records) -> set[str]:
    """A person's given name and date of birth. Other things go by the most varied field of words."""
    rows = spread(records.size, 300)
    values = {
        field.name: [value.lower() for row in rows if (value := records.value(row, at))]
        for at, field in enumerate(model.fields)
        if field.kind in (NAME, TEXT, DATE)
    }
    kinds = {field.name: field.kind for field in model.fields}
    worded = {
        name: found
        for name, found in values.items()
        if found and kinds[name] != DATE and fmean(bool(_HOUSE_NUMBER.search(value)) for value in found) < 0.5
    }
    if not worded:
        return set()
    # Over distinct values, and of some variety, or San Francisco would make a column of towns one of people.
    given = {
        name: sum(not _GIVEN_NAMES.isdisjoint(value.split()) for value in set(found))
        / max(len(set(found)), len(found) / 3)
        for name, found in worded.items()
    }
    births = {name for name, found in values.items() if kinds[name] == DATE and _are_births(found)}
    variety = {name: len(set(found)) / len(rows) for name, found in worded.items()}
    firm = max(worded, key=lambda name: (kinds[name] == TEXT, variety[name]))
    best = max(given, key=lambda name: given[name])
    if given[best] >= 0.1:
        return {best, *births}
    return births | ({firm} if kinds[firm] == TEXT and variety[firm] > 0.3 else set())


def _are_births(dates: Sequence[str]) -> bool:
    """Lives began over more years than orders or visits are kept for."""
    years = sorted(int(date[:4]) for date in dates if re.match(r"\d{4}", date))
    return (
        len(years) > 1
        and years[len(years) // 10] < 2000
        and years[-1 - len(years) // 10] - years[len(years) // 10] >= 15
    )


def with_implications(index: Index, runner: Runner) -> Model:
    """For each field, those whose agreement brings its own even between records that otherwise differ."""
    fields, typical = index.model.fields, index.model.frequencies.typical
    rows = spread(index.size, 100_000)
    sharing = []
    for column in index.records.hashes[rows].T:
        order = np.argsort(column.astype(np.int64) << 20 | np.arange(len(rows)))
        same = np.flatnonzero((np.diff(column[order]) == 0) & (column[order[1:]] != 0))
        same = same[spread(len(same), 600)]
        sharing.append(np.stack([rows[order[same]], rows[order[same + 1]]]))
    evidence = gather(index, runner, "sample agreements", *np.concatenate(sharing, axis=1))
    implied: dict[str, tuple[str, ...]] = {field.name: () for field in fields}
    for at, levels in enumerate(
        np.split(evidence.levels[:, : len(fields)], np.cumsum([pairs.shape[1] for pairs in sharing[:-1]]))
    ):
        known, differ = (
            levels != MISSING,
            (levels == DIFFERENT) | ((levels == PARTIAL) & (index.model.scorer.kinds != TEXT)),
        )
        for other, effect in enumerate(fields):
            if (
                other == at
                or effect.personal
                or effect.name in implied[fields[at].name]
                or typical[other] > typical[at] + 0.5
            ):
                continue
            rest = np.delete(np.arange(len(fields)), [at, other])
            rest = rest[typical[rest] >= min(typical[at], 6)]
            strangers = known[:, other] & (
                differ[:, rest].sum(axis=1) >= np.maximum(0.66 * known[:, rest].sum(axis=1), 1)
            )
            agreeing = (levels[strangers, other] == EQUAL).sum()
            if agreeing >= max(15, 0.15 * len(levels), strangers.sum() * max(0.5, 1.6 * 2.0 ** -typical[other])):
                implied[effect.name] += (fields[at].name,)
    return replace(index.model, fields=tuple(replace(field, implied_by=implied[field.name]) for field in fields))
