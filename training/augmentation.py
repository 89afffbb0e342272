"""Alters a labelled table in ways that leave its truth as it is, so that the networks learn to ignore them."""

import random
import string
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from faker.providers import color
from faker.providers.lorem import en_US as lorem
from faker.providers.person import en_US as person
from numpy.typing import NDArray

from samegrain.matching.columns.headers import roles
from samegrain.matching.normalise import as_text, join
from training.generators import Labelled, generate

_STOCK = "call back later;sent quote;left a message;no answer;paid late;asked for a refund;new lead;do not mail;ok"


def sides(data: Labelled) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(data.tables)), [len(table) for table in data.tables])


def taken(data: Labelled, keep: NDArray[np.bool_]) -> Labelled:
    own = sides(data)
    tables = [table.filter(keep[own == side]) for side, table in enumerate(data.tables)]
    return Labelled(tables, data.entities[keep], data.kind) if all(map(len, tables)) else data


def part_of(data: Labelled, rows: int, rng: np.random.Generator) -> Labelled:
    """Whole entities, mostly those next to each other in the order of some column, so that look-alikes stay."""
    if len(data.entities) <= rows:
        return data
    count, place = data.entities.max() + 1, rng.random()
    order = rng.random(count)
    if rng.random() < 0.7:
        texts = [as_text(table[int(place * table.num_columns)]).fill_null("") for table in data.tables]
        ranks = np.argsort(
            np.argsort(np.char.lower(np.array(pa.concat_arrays(texts).to_pylist(), "U20")), kind="stable")
        )
        order[data.entities] = (ranks / len(ranks) + rng.random()) * rng.integers(1, 6) % 1
    repeated = np.bincount(data.entities) > 1
    if repeated.mean() < 0.15 and rng.random() < 0.5:
        order[repeated] *= rng.uniform(0.1, 0.6)
    keep = np.zeros(len(data.entities), bool)
    keep[np.lexsort((data.entities, order[data.entities]))[:rows]] = True
    return taken(data, keep)


def reshaped(data: Labelled, rng: np.random.Generator) -> Labelled:
    """With fewer duplicates or none, two files as one or one as two, and columns dropped, joined or thinned."""
    same_columns = len({tuple(table.column_names) for table in data.tables}) == 1
    if len(data.tables) == 2 and same_columns and rng.random() < 0.15:
        data = replace(data, tables=[pa.concat_tables(data.tables)])
    elif len(data.tables) == 1 and rng.random() < 0.25:
        data = _as_link(data, rng)
    if rng.random() < 0.3:
        alone = rng.random(data.entities.max() + 1) < rng.choice([0.4, 0.6, 0.8, 0.9, 0.97])
        data = taken(data, ~alone[data.entities] | _one_of_each(data.entities, rng))
    tables, width = data.tables, min(table.num_columns for table in data.tables)
    if width > 3 and same_columns and rng.random() < 0.3:
        kept = np.sort(rng.choice(width, rng.integers(max(3, width // 2), width), replace=False))
        tables, width = [table.select(kept.tolist()) for table in tables], len(kept)
    if width > 2 and rng.random() < 0.15:
        at, share = int(rng.integers(width)), rng.uniform(0.2, 0.8)
        tables = [
            table.set_column(
                at,
                table.column_names[at],
                pa.array(table[at].to_pylist(), pa.string(), mask=rng.random(len(table)) < share),
            )
            for table in tables
        ]
    if width > 1 and same_columns and rng.random() < 0.15:
        count = int(rng.integers(2, width + 1))
        first = int(rng.integers(width - count + 1))
        tables = [_joined(table, first, count) for table in tables]
    return replace(data, tables=tables)


def degraded(data: Labelled, rng: np.random.Generator, foreign_values: bool) -> Labelled:
    """Much dirtier, with each value reduced to one of a few codes, or as a log in which each thing recurs.

    Without `foreign_values` no row takes another's value, which would make a duplicate look like a planted relative.
    """
    chance, draw = random.Random(int(rng.integers(1 << 32))), rng.random()
    width = min(table.num_columns for table in data.tables)
    if draw < 0.05 and width >= 4 and len({tuple(table.column_names) for table in data.tables}) == 1:
        return _coded(data, chance)
    if 0.05 <= draw < 0.12 and width <= 4 and len(data.tables) == 1:
        return _as_log(data, chance)
    if 0.12 <= draw < (0.3 if width >= 4 else 0.17):
        rate = chance.uniform(0.05, 0.5)
        return replace(
            data,
            tables=[
                _with_errors(table, rate, foreign_values or chance.random() < 0.3, chance) for table in data.tables
            ],
        )
    return data


def _with_errors(table: pa.Table, rate: float, foreign_values: bool, rng: random.Random) -> pa.Table:
    """Some rows have many errors and others none. A value is mistyped, cut short, blanked, or another row's."""
    severity, columns = [rate * rng.expovariate(1) for _ in range(len(table))], []
    for column in table.columns:
        values, proneness = column.to_pylist(), rng.uniform(0.2, 1.5)
        habits = [3 * rng.random(), rng.random() / 2, *(rng.random() * (table.num_columns >= most) for most in (3, 5))]
        habits[-1] *= foreign_values
        for row, value in enumerate(values):
            if value and rng.random() < severity[row] * proneness:
                at, other = rng.randrange(len(value)), rng.choice(values) or value
                typed = value[:at] + rng.choice(["", *rng.choices(other, k=2)]) + value[at + (rng.random() < 0.75) :]
                values[row] = rng.choices([typed, value.rsplit(" ", 1)[0], "", other], habits)[0]
        columns.append(pa.array(values, pa.string()))
    return pa.table(columns, names=table.column_names)


def _coded(data: Labelled, rng: random.Random) -> Labelled:
    """So little is left that strangers are often identical, as in a survey."""
    bits = (np.log2(len(data.entities)) + rng.uniform(0, 8)) * np.random.default_rng(rng.getrandbits(32)).dirichlet(
        [2] * data.tables[0].num_columns
    )
    sizes = dict(zip(data.tables[0].column_names, np.ceil(2**bits).astype(int).tolist(), strict=True))
    tables = [
        pa.table({
            name: pa.array([value and _code(value, size) for value in table[name].to_pylist()], pa.string())
            for name, size in sizes.items()
        })
        for table in data.tables
    ]  # fmt: skip
    return replace(data, tables=tables)


def _code(value: str, codes: int) -> str:
    return str(1 + zlib.crc32(value.lower().encode()) % codes)


def _as_log(data: Labelled, rng: random.Random) -> Labelled:
    """A few things recur very often, each time beside other details, some of which are usual for the thing."""
    count = len(data.entities)
    appeal = np.array([rng.paretovariate(0.8) for _ in range(data.entities.max() + 1)]).clip(max=count / 5)
    rows = np.array(rng.choices(range(count), appeal[data.entities].tolist(), k=count))
    table, entities = data.tables[0].take(rows), data.entities[rows]
    table = (
        table.rename_columns(
            [rng.choice(["name", "Name", "company", "party name"]), *(f"{name}." for name in table.column_names[1:])]
        )
        if table.num_columns == 1
        else table
    )
    for _ in range(rng.randint(1, 4)):
        header, draw = _borrowed_column(rng) if rng.random() < 0.7 else idle_column(rng)
        usual, habit = (
            {entity: [draw() for _ in range(rng.randint(1, 4))] for entity in np.unique(entities)},
            rng.random(),
        )
        values = [rng.choice(usual[entity]) if rng.random() < habit else draw() for entity in entities]
        table = table if header in table.column_names else table.append_column(header, pa.array(values, pa.string()))
    return Labelled([table], entities, data.kind)


def _borrowed_column(rng: random.Random) -> tuple[str, Callable[[], str]]:
    """A column of another table, but not one that names it, and perhaps several values of it in a list."""
    table = generate(rng.getrandbits(32), 300).tables[0]
    header = rng.choice(table.column_names)
    values, most, gap = table[header].to_pylist(), rng.choice([1, 1, 4, 8]), rng.choice(["; ", ", ", "|", " / "])
    if roles(header) & {"name", "organisation"}:
        header = rng.choice(["partners", "related", "members", "items", "tags", "with"])
    return header, lambda: gap.join(filter(None, rng.choices(values, k=rng.randint(1, most))))


def with_copies(data: Labelled, rng: np.random.Generator) -> Labelled:
    """Some rows of a single table are entered again, once or several times."""
    count = len(data.entities)
    if len(data.tables) == 2 or rng.random() > (0.25 if count < 30 else 0.06):
        return data
    chosen = rng.choice(count, 1 + rng.integers(1 + count // 10))
    rows = rng.permutation(np.concatenate([np.arange(count), chosen.repeat(rng.integers(1, 5, len(chosen)))]))
    return Labelled([data.tables[0].take(rows)], data.entities[rows], data.kind)


def cluttered(data: Labelled, rng: np.random.Generator) -> Labelled:
    """With columns that have nothing to do with the entity, and with headers that say nothing."""
    tables, chance = data.tables, random.Random(int(rng.integers(1 << 32)))
    # Where a table holds several systems' records, some columns are filled for one system's alone.
    like = chance.choice(tables[0].column_names) if len(tables) == 1 and rng.random() < 0.35 else None
    rows = [table[like].to_pylist() if like else [True] * len(table) for table in tables]
    counts = [1, 1, 1, 1, 2, 2, 3, 6, 6, 20] if len(data.entities) < 1500 else [1, 1, 1, 2, 3, 6]
    for _ in range(rng.choice(counts) if rng.random() < 0.35 else 0):
        header, draw = idle_column(chance)
        blank = chance.choice([0, 0, 0, 0.1, 0.5, 0.9])
        tables = [
            table.append_column(
                header, pa.array([draw() if own and chance.random() >= blank else "" for own in filled], pa.string())
            )
            if header not in table.column_names
            else table
            for table, filled in zip(tables, rows, strict=True)
        ]
    if rng.random() < 0.2:
        named = {name: f"h{at}x" for table in tables for at, name in enumerate(table.column_names)}
        named = {name: f"{label}{number}" for number, (name, label) in enumerate(named.items())}
        tables = [table.rename_columns([named[name] for name in table.column_names]) for table in tables]
    return replace(data, tables=tables)


def idle_column(rng: random.Random) -> tuple[str, Callable[[], str]]:
    """A header, and a function that draws a value."""
    given, family, words = list(person.Provider.first_names), list(person.Provider.last_names), lorem.Provider.word_list
    size, first_year, digits = rng.choice([3, 5, 8, 15, 40, 200]), rng.randint(2005, 2024), rng.randint(1, 5)

    def few(make: Callable[[], str]) -> Callable[[], str]:
        values, skew = [make() for _ in range(size)], rng.choice([1, 1, 2, 4])
        return lambda: values[int(rng.random() ** skew * size)]

    def name() -> str:
        return f"{rng.choice(given)} {rng.choice(family)}"

    def date() -> str:
        return f"{rng.randint(first_year, 2025)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"

    def remark() -> str:
        return " ".join(words[int(rng.random() ** 2 * len(words))] for _ in range(rng.randint(2, 4 * digits)))

    unit, prefix = rng.choice([" kg", "kg", " g", " cm", " lb"]), "".join(rng.choices(string.ascii_uppercase, k=2))
    kinds: list[tuple[str, Callable[[], str]]] = [
        ("account owner,sales rep,assigned to,entered by,handler,contact,clerk", few(name)),
        ("agent,operator,checked by,staff", few(lambda: rng.choice(given))),
        ("approved by,witness,referrer,caller", name),
        ("owner email,updated by,user", few(lambda: f"{name().replace(' ', '.').lower()}@example.com")),
        ("colour,color,tag,flag", few(lambda: rng.choice(list(color.Provider.all_colors)[: 10 + size]))),
        ("size,shirt size,tier,band", lambda: rng.choice(["S", "M", "L", "XL", "XS", "XXL"][: 2 + digits])),
        ("weight,shipped,load,size", lambda: f"{round(rng.uniform(1, 10 + size), digits % 2 or None)}{unit}"),
        ("status,channel,segment,source,type,campaign", few(lambda: rng.choice(words))),
        ("active,opt in,verified", lambda: rng.choice(["yes", "no"])),
        ("created,last seen,signup date,updated_at,date,last order", date),
        ("timestamp,modified,imported at", lambda: f"{date()} {rng.randint(0, 23):02}:{rng.randint(0, 59):02}:00"),
        ("balance,amount,lifetime value,score,revenue", lambda: f"{rng.lognormvariate(digits, 1):.2f}"),
        ("visits,orders,points,count,store", lambda: str(int(rng.random() ** 2 * 10**digits))),
        ("batch,ticket,session,source id", lambda: f"{prefix}-{rng.randrange(10 ** (digits + 1))}"),
        ("notes,comment,remarks,last message,info", remark),
        ("notes,memo,outcome,log", lambda: ", ".join(rng.sample(_STOCK.split(";"), rng.randint(1, 1 + digits // 2)))),
    ]
    headers, draw = rng.choice(kinds)
    return rng.choice(headers.split(",")) if rng.random() < 0.8 else f"extra {rng.randrange(99)}", draw


def _one_of_each(groups: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.bool_]:
    order, chosen = rng.permutation(len(groups)), np.zeros(len(groups), bool)
    chosen[order[np.unique(groups[order], return_index=True)[1]]] = True
    return chosen


def _as_link(data: Labelled, rng: np.random.Generator) -> Labelled:
    """A master list with aliases, two lists without duplicates, or two random halves."""
    style, right = rng.integers(4), rng.random(len(data.entities)) < 0.5
    right = ~_one_of_each(data.entities, rng) if style == 0 else right
    if right.all() or not right.any():
        return data
    order = np.argsort(right, kind="stable")
    linked = Labelled([data.tables[0].filter(~right), data.tables[0].filter(right)], data.entities[order], data.kind)
    return taken(linked, _one_of_each(2 * linked.entities + right[order], rng)) if style in (1, 2) else linked


def _joined(table: pa.Table, first: int, count: int) -> pa.Table:
    names = table.column_names[first : first + count]
    return table.drop_columns(names).add_column(first, names[0], join([as_text(table[name]) for name in names]))
