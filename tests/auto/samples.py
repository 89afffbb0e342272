"""Dirty tables of known truth, generated from a seed."""

import random
import string

import numpy as np
import pyarrow as pa

from samegrain.matching.evaluation import compare
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner, resolve

GIVEN = ["anna", "david", "elena", "james", "laura", "maria", "omar", "paul", "peter", "sofia"]
PERSON = ["given", "family", "born", "street", "town", "phone"]
GOODS = ["cotton shirt", "wireless optical mouse", "steel water bottle with lid", "desk lamp", "mug"]


def table(**columns):
    return pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()})


def from_rows(names, rows):
    return table(**{name: [row[at] for row in rows] for at, name in enumerate(names)})


def word(rng):
    return "".join(rng.choice("bcdfghklmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(3, 4)))


def mistype(text, rng):
    at = rng.randrange(len(text) - 1)
    letter = rng.choice(string.digits if text[at].isdigit() else string.ascii_lowercase)
    return text[:at] + rng.choice([text[at + 1], letter + text[at + 1], text[at + 1] + text[at]]) + text[at + 2 :]


def dirty(values, rng):
    return ["" if (draw := rng.random()) < 0.05 else mistype(value, rng) if draw < 0.15 else value for value in values]


def population(count, rng, household=1):
    """Clean people, in households that share a family name, an address and a phone."""
    given, towns, found = GIVEN + [word(rng) for _ in range(40)], [word(rng) for _ in range(30)], []
    while len(found) < count:
        family, home = word(rng), [f"{rng.randint(1, 300)} {word(rng)} road", rng.choice(towns)]
        phone = f"({rng.randint(200, 999)}) {rng.randint(200, 999)}-{rng.randint(1000, 9999)}"
        for name in rng.sample(given, household):
            born = f"{rng.randint(1930, 2009)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
            found.append([name, family, born, *home, phone])
    return found


def repeated(names, things, copies, vary, rng):
    """A shuffled table with some copies of each thing, and each row's entity."""
    rows = [(entity, vary(thing, rng)) for entity, thing in enumerate(things) for _ in range(rng.choice(copies))]
    rng.shuffle(rows)
    return from_rows(names, [values for _, values in rows]), np.array([entity for entity, _ in rows])


def people(count=600, copies=(1, 1, 2, 3), household=1, seed=1):
    rng = random.Random(seed)
    return repeated(PERSON, population(count, rng, household), copies, dirty, rng)


def catalogue(count, rng):
    """Clean products, most of which differ from another only in a size or a colour."""
    brands, found = [word(rng) for _ in range(12)], []
    while len(found) < count:
        line = f"{rng.choice(brands)} {word(rng)} {rng.choice(GOODS)}"
        endings = rng.choice([[""], [" black", " white", " red"], [" 250ml", " 750ml", " 2L"]])
        found += [[line + ending] for ending in endings]
    return found


def reword(product, rng):
    words = product[0].split()
    if rng.random() < 0.5:
        words[1] = mistype(words[1], rng)
    if rng.random() < 0.3:
        words.append(words.pop(0))
    return [" ".join(words).upper() if rng.random() < 0.3 else " ".join(words)]


def with_gaps(records, entities):
    rng = random.Random(2)
    rows = [["" if rng.random() < 0.35 else value for value in row.values()] for row in records.to_pylist()]
    return from_rows(records.column_names, rows), entities


def products(count=600, copies=(1, 1, 2, 3), seed=1):
    rng = random.Random(seed)
    return repeated(["title"], catalogue(count, rng), copies, reword, rng)


def run(*tables, runner=None, **options):
    return resolve(tables, Options(**options), runner or SerialRunner())


def clusters(*tables, **options):
    return run(*tables, **options).rows["cluster_id"].to_pylist()


def f1(found, entities, left_rows=None):
    sides = None if left_rows is None else np.arange(len(entities)) >= left_rows
    return compare(np.asarray(found), np.asarray(entities), sides).pairwise.f1
