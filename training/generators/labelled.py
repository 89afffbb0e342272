"""Turn a domain's entities into one table to deduplicate, or two to link."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from .sources import Source
from .vocabulary import Chance, Vocabulary

Entity = dict[str, Any]
Cells = str | dict[str, str]
Row = dict[str, str]
Relatives = Callable[[Entity], list[Entity]]


@dataclass
class Labelled:
    """One or two tables of strings, and the entity of each row: left rows, then right rows."""

    tables: list[pa.Table]
    entities: np.ndarray
    kind: str


class Domain(ABC):
    """A kind of thing. An entity maps each field to its true value.

    Every source has `fields`, of which the first names the thing; some sources also have `extras`.
    Entities gain "kin", the look-alikes planted with them, and "telling", the fields that tell them from those.
    """

    english = 0.6
    link_share = 0.27
    no_duplicates_share = 0.2
    big_clusters_share = 0.15
    master_share = 0.3
    stacked_share = 0.08
    """Of single tables, those that hold several systems' records, each with its own columns."""
    registers = False
    """Whether relatives that are planted at a rate of 1 are given to every entity, however many they are."""

    def __init__(self, rng: Chance) -> None:
        self.rng = rng
        self.words = Vocabulary(rng, self.english)
        self.fields: list[str] = []
        self.extras: list[str] = []
        self.relatives: list[tuple[Relatives, float]] = []
        self.walk_in: Entity | None = None

    def choose_fields(self, required: list[str], optional: dict[str, float]) -> None:
        richness = self.rng.one((0.4, 0.8, 1, 1.4))
        self.fields = required + [name for name, share in optional.items() if self.rng.maybe(share * richness)]
        self.extras = [name for name in optional if name not in self.fields]

    def has(self, *fields: str) -> bool:
        return any(field in self.fields for field in fields)

    def plant(self, relatives: Relatives, presence: float) -> None:
        """Give a share `presence` of tables this kind of look-alike."""
        self.relatives.append((relatives, self.rng.rate(presence, 0.01, 0.4)))

    @abstractmethod
    def entity(self) -> Entity:
        """A new thing, unrelated to the others."""

    def varied(self, entity: Entity, source: Source) -> Entity:
        """The thing as one record knows it, as after a move."""
        return entity

    def vague(self, entity: Entity, relative: Entity) -> Entity | None:
        """The thing without what tells it from its relative, so that its record is as like the one as the other."""
        return None

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        """The field's cell, or its cells by column if the source splits it."""
        return str(entity[field])


def _entities(domain: Domain, few: bool) -> Iterator[Entity]:
    """Entities without end, leaving out any that the shared fields cannot tell from an earlier one."""
    rng, seen, refused = domain.rng, set(), 0
    while True:
        kin = [domain.entity()]
        for relatives, rate in domain.relatives:
            if rng.maybe(0.35 if few and rate else rate):
                found = relatives(kin[0])
                # Large groups are planted less often, so that the rate stays a share of entities.
                if few or (rate == 1 and domain.registers) or rng.maybe(2 / (len(found) + 1)):
                    kin += found
        for entity in kin:
            key = tuple(entity[field] for field in domain.fields)
            if key in seen and refused < 100:
                refused += 1
                continue
            seen.add(key)
            refused = 0
            telling = {next((f for f in domain.fields if entity[f] != other[f]), None) for other in kin} - {None}
            telling |= entity.get("telling", set())
            yield entity | {"kin": [other for other in kin if other is not entity], "telling": telling}


def _cluster_sizes(rng: Chance, rows: int, share: float, big: bool) -> list[int]:
    """Sizes that sum to `rows`, with about `share` of the rows in clusters. A huge cluster comes first."""
    tail = rng.uniform(0.7, 1.5) if big else rng.one((2, 3, 4, 50))
    floor = rng.one((2, 2, 3, 6)) if big else 2
    repeated = min(rows, max(2, round(rows * share))) if share else 0
    sizes = [int(repeated * rng.uniform(0.1, 0.5))] if repeated > 20 and rng.maybe(0.25 if big else 0.04) else []
    left = repeated - sum(sizes)
    while left > 1:
        sizes.append(min(int(floor * rng.paretovariate(tail)), left, max(3, rows // 6)))
        left -= sizes[-1]
    return sizes + [1] * (rows - sum(sizes))


def _duplicate_share(rng: Chance) -> float:
    return rng.one(
        (rng.log_uniform(0.01, 0.1), rng.uniform(0.05, 0.4), rng.uniform(0.1, 0.7), min(1, rng.uniform(0.6, 1.2)))
    )


def _deduplication_plan(domain: Domain, rows: int, systems: int) -> list[tuple[int, ...]]:
    rng = domain.rng
    if systems > 1 and rng.maybe(0.75):
        return [(size,) for size in _cluster_sizes(rng, rows, rng.uniform(0.3, 0.95), False)]
    big = rng.maybe(domain.big_clusters_share)
    share = rng.uniform(0.4, 1) if big else _duplicate_share(rng)
    if rng.maybe(domain.no_duplicates_share + (0.25 if rows < 6 else 0)):
        share = 0
    return [(size,) for size in _cluster_sizes(rng, rows, share, big)]


def _link_plan(domain: Domain, rows: int, master: bool) -> list[tuple[int, ...]]:
    """How many rows each entity has on the left and on the right."""
    rng = domain.rng
    small = max(1, round(rows / (1 + (rng.uniform(1, 1.2) if rng.maybe(0.45) else rng.log_uniform(1, 30)))))
    counts = (rows - small, small) if rng.maybe(0.75) else (small, rows - small)
    many = not master and rng.maybe(0.25)
    repeats = (many, many or (master and rng.maybe(0.8)))
    left, right = (
        _cluster_sizes(rng, count, _duplicate_share(rng) * repeat, rng.maybe(domain.big_clusters_share))
        for count, repeat in zip(counts, repeats, strict=True)
    )
    rng.shuffle(left)
    rng.shuffle(right)
    overlap = rng.one((1, rng.uniform(0.3, 1), rng.uniform(0.3, 1), rng.log_uniform(0.03, 0.5)))
    shared = int(min(len(left), len(right)) * overlap + rng.random())
    both = list(zip(left[:shared], right[:shared], strict=True))
    return [*both, *((size, 0) for size in left[shared:]), *((0, size) for size in right[shared:])]


def _systems(domain: Domain) -> list[set[str]]:
    """The fields that each of some systems lacks. Every one has the first, and at least one more."""
    rng, others = domain.rng, domain.fields[1:]
    if len(others) < 2 or not rng.maybe(domain.stacked_share):
        return [set()]
    full = [set[str]()] * rng.one((0, 1, 1, 2))
    return full + [
        set(rng.some(others, rng.randint(1, len(others) - 1))) for _ in range(rng.randint(1 if full else 2, 3))
    ]


def _row(domain: Domain, entity: Entity, source: Source, lacking: Collection[str] = ()) -> Row:
    rng, row = domain.rng, {}
    entity = domain.varied(entity, source)
    case = source.usually("case", (str,) * 7 + (str.upper, str.upper, str.lower))
    blanks_left = max(1, len(domain.fields) // 2)
    for field in source.fields:
        cells = domain.write(field, entity, source)
        if isinstance(cells, str):
            cells = {field: cells}
        telling = field in entity["telling"]
        blank = None if telling or field == source.fields[0] or not blanks_left else source.blank(field)
        blanks_left -= blank is not None and field in domain.fields
        blank = "" if field in lacking else blank
        for column, text in cells.items():
            if blank is not None:
                row[column] = blank if column == field or len(cells) == 1 else ""
            else:
                row[column] = text and case(source.spoiled(column, text, telling or len(domain.fields) == 1))
    if len(row) > 2 and source.slips("wrong column", 0.15, 0.3):
        first, second = rng.sample(list(row), 2)
        if source.always("spills", (True, False)):
            row[first], row[second] = f"{row[first]} {row[second]}".strip(), ""
        else:
            row[first], row[second] = row[second], row[first]
    return row


def _table(source: Source, rows: list[Row]) -> pa.Table:
    columns = list(rows[0])
    if source.rng.maybe(0.4):
        source.rng.shuffle(columns)
    blank = source.rng.one((None, ""))
    arrays = [pa.array([row[column] or blank for row in rows], pa.string()) for column in columns]
    return pa.table(arrays, names=source.headers(columns))


def assemble(domain: Domain, rows: int, kind: str) -> Labelled:
    """Choose the shape of the problem, and write every entity's records."""
    rng = domain.rng
    link = rows > 1 and rng.maybe(domain.link_share)
    master = link and rng.maybe(domain.master_share)
    systems = [set[str]()] if link else _systems(domain)
    plan = _link_plan(domain, rows, master) if link else _deduplication_plan(domain, rows, len(systems))
    rng.shuffle(plan)
    sources = []
    for _ in plan[0]:
        extras = [field for field in domain.extras if link and rng.maybe(0.15)]
        sources.append(Source(rng, domain.fields + extras, rng.one((0.05, 0.3, 0.5, 0.7, 1, 1, 1.6))))
    exact_copies = rng.rate(0.4, 0.03, 0.8)
    vague_records = rng.rate(0.3, 0.1, 0.8) * (not link)
    clean_originals = not link and rng.maybe(0.35)
    walk_in_rows = int(rows * rng.uniform(0.03, 0.35)) if domain.walk_in and len(plan) < rows and not link else 0
    records: list[list[tuple[int, Row]]] = [[] for _ in sources]
    for label, (counts, entity) in enumerate(zip(plan, _entities(domain, rows < 30), strict=False)):
        for side, (source, count) in enumerate(zip(sources, counts, strict=True)):
            rng.shuffle(systems)
            for copy in range(count):
                source.careful = (master and side == 0) or (clean_originals and copy == 0 and rng.maybe(0.9))
                exact = copy > 0 and rng.maybe(exact_copies / len(systems) ** 2)
                row = records[side][-1][1] if exact else _row(domain, entity, source, systems[copy % len(systems)])
                records[side].append((label, row))
        if entity["kin"] and rng.maybe(vague_records) and (vague := domain.vague(entity, entity["kin"][0])):
            records[0].append((label, _row(domain, vague, sources[0])))
    if domain.walk_in and walk_in_rows:
        row = _row(domain, domain.walk_in, sources[0])
        records[0][-walk_in_rows:] = [(len(plan), row)] * walk_in_rows
    for side_records in records:
        rng.shuffle(side_records)
    tables = [_table(source, [row for _, row in side]) for source, side in zip(sources, records, strict=True)]
    return Labelled(tables, np.array([label for side in records for label, _ in side], dtype=np.int64), kind)
