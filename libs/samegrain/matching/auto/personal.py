"""Finds the fields that tell kin or variants apart, and those that only repeat what another field says."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from samegrain.matching.auto.evidence import gather
from samegrain.matching.auto.index import Index
from samegrain.matching.compare.frequencies import spread
from samegrain.matching.compare.records import Records
from samegrain.matching.model.model import (
    CODE,
    DATE,
    DIFFERENT,
    EQUAL,
    LEVELS,
    MISSING,
    NAME,
    NO_EVIDENCE,
    NUMBER,
    PARTIAL,
    TEXT,
    TYPO,
    VETO_BITS,
    Model,
)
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
_HOUSE_NUMBER = re.compile(r"^\d+[a-z]? |[a-z] \d+[a-h]?$|\b\d{4,6}\b|\d[号號室番丁]")
_CHINESE_NAME = re.compile(r"[王李张張刘劉陈陳杨楊赵趙吴吳周徐孙孫朱胡郭何]\w\w?")
_SIZE = re.compile(
    r"\d?x{0,3}[sl]|m|small|medium|large|[\d.]+ ?(m?l|cl|k?g|mg|oz|lbs?|[cm]m|in|inch|[kmgt]b|w|v|mah|pack|pcs?)"
)
_COLOUR = re.compile(
    r"(\w+ )?(black|white|red|blue|green|yellow|gr[ae]y|silver|gold|pink|purple|brown|orange|beige|navy"
    r"|schwarz|weiss|rot|blau|grun|gelb|grau|noir|blanc|rouge|bleu|vert|jaune|gris"
    r"|negro|blanco|rojo|azul|verde|amarillo|preto|branco|vermelho|nero|bianco|rosso|blu)"
)
_SAMPLE_ROWS = 300
_GIVEN_NAMES = frozenset(_COMMON_NAMES.split())


def with_personal_fields(model: Model, records: Records) -> Model:
    """A person's given name and date of birth. Other things go by their name or, without one, by what varies most."""
    values = sample_values(model, records)
    kinds = {field.name: field.kind for field in model.fields}
    personal = {name for name in values if kinds[name] == DATE and _are_births(values[name])}
    variety = {name: len(set(found)) / min(records.size, _SAMPLE_ROWS) for name, found in values.items()}
    named = [name for name in values if kinds[name] == TEXT and variety[name] > 0.3 and not are_streets(values[name])]
    others = [name for name in values if kinds[name] in (NAME, TEXT, CODE) and variety[name] > 0.3]
    if given := _given_name_field(model, values):
        personal.add(given)
    elif named or (others and not personal):
        personal.add(max(named or others, key=lambda name: variety[name]))
    return replace(model, fields=tuple(replace(field, personal=field.name in personal) for field in model.fields))


def with_variant_fields(model: Model, records: Records) -> Model:
    """A product in another size or colour is another product, however much else agrees. No fit could tell."""
    values = sample_values(model, records)
    if _given_name_field(model, values):
        return model

    def weights(name: str) -> tuple[float, ...]:
        found = values.get(name, [])
        for pattern, first in ((_SIZE, TYPO), (_COLOUR, PARTIAL)):
            fitting = [value for value in found if pattern.fullmatch(value)]
            if len(fitting) > 0.7 * len(found) and len(set(fitting)) >= min(3, len(found)) and len(values) > 1:
                return tuple(VETO_BITS if level >= first else 0.0 for level in range(len(LEVELS)))
        return NO_EVIDENCE

    return replace(model, fields=tuple(replace(field, weights=weights(field.name)) for field in model.fields))


def sample_values(model: Model, records: Records) -> dict[str, list[str]]:
    """Some values of each field that has any."""
    rows = spread(records.size, _SAMPLE_ROWS)
    values = {
        field.name: [value.lower() for row in rows if (value := records.value(row, at))]
        for at, field in enumerate(model.fields)
        if field.kind <= TEXT and field.kind != NUMBER
    }
    return {name: found for name, found in values.items() if found}


def _given_name_field(model: Model, values: dict[str, list[str]]) -> str | None:
    people = [
        field.name
        for field in model.fields
        if field.kind in (NAME, TEXT) and (found := values.get(field.name)) and are_people(found)
    ]
    return max(people, key=lambda name: _share_of_people(values[name]), default=None)


def are_people(values: Sequence[str]) -> bool:
    return _share_of_people(values) >= 0.1 and not are_streets(values)


def _share_of_people(values: Sequence[str]) -> float:
    """Counted over distinct values, and against some variety, or San Francisco would make towns into people."""
    distinct = set(values)
    known = sum(
        not _GIVEN_NAMES.isdisjoint(value.split()) or bool(_CHINESE_NAME.fullmatch(value)) for value in distinct
    )
    return known / max(len(distinct), len(values) / 3)


def are_streets(values: Sequence[str]) -> bool:
    return fmean(bool(_HOUSE_NUMBER.search(value)) for value in values) >= 0.5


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
    personal = np.array([field.personal for field in fields])
    for at, levels in enumerate(
        np.split(evidence.levels[:, : len(fields)], np.cumsum([pairs.shape[1] for pairs in sharing[:-1]]))
    ):
        known, differ = (
            levels != MISSING,
            (levels == DIFFERENT) | ((levels == PARTIAL) & (index.model.scorer.kinds != TEXT)),
        )
        # A balance or the day of entry differs between duplicates too, so it cannot mark records as strangers.
        telling = personal | ((levels == EQUAL).sum(axis=0) > 0.02 * known.sum(axis=0))
        for other, effect in enumerate(fields):
            if (
                other == at
                or effect.personal
                or effect.name in implied[fields[at].name]
                or typical[other] > typical[at] + 0.5
            ):
                continue
            rest = np.delete(np.arange(len(fields)), [at, other])
            rest = rest[telling[rest] & (typical[rest] >= min(typical[at], 6))]
            strangers = known[:, other] & (
                differ[:, rest].sum(axis=1) >= np.maximum(0.66 * known[:, rest].sum(axis=1), 1)
            )
            agreeing = (levels[strangers, other] == EQUAL).sum()
            if agreeing >= max(15, 0.15 * len(levels), strangers.sum() * max(0.5, 1.6 * 2.0 ** -typical[other])):
                implied[effect.name] += (fields[at].name,)
    return replace(index.model, fields=tuple(replace(field, implied_by=implied[field.name]) for field in fields))
