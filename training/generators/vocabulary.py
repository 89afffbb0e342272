"""Random draws, and the names and words of many locales."""

import importlib
import math
import random
import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from typing import TypeVar

T = TypeVar("T")

LATIN = [
    "de_DE",
    "de_AT",
    "fr_FR",
    "es_ES",
    "es_MX",
    "it_IT",
    "pt_BR",
    "nl_NL",
    "pl_PL",
    "sv_SE",
    "da_DK",
    "fi_FI",
    "cs_CZ",
    "hu_HU",
    "tr_TR",
    "ro_RO",
    "id_ID",
]
ENGLISH = ["en_US", "en_US", "en_US", "en_GB", "en_IE", "en_IN", "en_NZ"]
OTHER_SCRIPTS = ["ru_RU", "ru_RU", "uk_UA", "el_GR", "ar_AA", "zh_CN", "ja_JP", "ko_KR"]
UNSPACED = ("zh", "ja", "ko")
LETTERS = "ABCDEFGHJKLMNPRSTUVWXYZ"
ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
ONSETS = [
    "b",
    "c",
    "d",
    "f",
    "g",
    "h",
    "j",
    "k",
    "l",
    "m",
    "n",
    "p",
    "r",
    "s",
    "t",
    "v",
    "w",
    "z",
    "br",
    "ch",
    "cl",
    "dr",
    "fl",
    "gr",
    "kh",
    "pr",
    "sh",
    "st",
    "th",
    "tr",
    "y",
]
VOWELS = ["a", "a", "a", "e", "e", "e", "i", "i", "o", "o", "u", "u", "ai", "ea", "ou", "y"]
CODAS = [""] * 22 + ["n", "n", "r", "r", "l", "s", "m", "t", "k", "x", "nd", "rt", "ng", "ll"]
TOWN_ENDS = ["ton", "ville", "field", "burg", "ford", "wood", "port", "dale", "ham", "bury", "mouth"]


def options(text: str) -> list[str]:
    """Split a list written with bars."""
    return text.split("|")


class Chance(random.Random):
    """A random source with the draws that the generators share."""

    def maybe(self, probability: float) -> bool:
        return self.random() < probability

    def one(self, items: Sequence[T]) -> T:
        return items[int(self.random() * len(items))]

    def log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.random()

    def rate(self, presence: float, low: float = 0.01, high: float = 0.4) -> float:
        """The rate of a phenomenon that only some tables have."""
        return self.log_uniform(low, high) if self.maybe(presence) else 0.0

    def zipf(self, items: Sequence[T], offset: float = 4) -> T:
        """Draw with probability near 1 / (rank + offset)."""
        return items[min(int(self.log_uniform(offset, len(items) + offset) - offset), len(items) - 1)]

    def some(self, items: Sequence[T], count: float) -> list[T]:
        return self.sample(items, min(math.ceil(count), len(items)))

    def digits(self, count: int) -> str:
        return str(self.randrange(10**count)).zfill(count)

    def code(self, pattern: str) -> str:
        """Fill each # with a digit, each % with a digit but zero, and each ? with a letter."""
        fills = {"#": "0123456789", "%": "123456789", "?": LETTERS}
        return "".join(self.one(fills[char]) if char in fills else char for char in pattern)

    def day(self, first_year: int, last_year: int) -> date:
        return date.fromordinal(self.randint(date(first_year, 1, 1).toordinal(), date(last_year, 12, 31).toordinal()))

    def invented(self) -> str:
        """A pronounceable word that is in no list."""
        count = self.one((2, 2, 2, 3))
        return "".join(self.one(ONSETS) + self.one(VOWELS) + self.one(CODAS) for _ in range(count)).title()


@cache
def faker_list(provider: str, locale: str, *names: str) -> tuple[str, ...]:
    """The first of Faker's lists that is long enough, sorted because Faker builds some from sets."""
    try:
        lists = importlib.import_module(f"faker.providers.{provider}.{locale}").Provider
    except ModuleNotFoundError:
        return ()
    for name in names:
        found = getattr(lists, name, ())
        if isinstance(found, list | tuple | dict) and len(found) >= 20:
            return tuple(sorted({item for item in found if isinstance(item, str) and item}))
    return ()


@cache
def english_terms() -> tuple[str, ...]:
    """Rarer words than Faker's filler text has, for the tail of the English vocabulary."""
    text = " ".join(faker_list("job", "en_US", "jobs") + faker_list("color", "en_US", "all_colors"))
    return tuple(sorted({word.lower() for word in re.findall(r"[A-Za-z][a-z]{3,}", text)}))


class Vocabulary:
    """One table's names, towns and words, each with its own order of frequency."""

    def __init__(self, rng: Chance, english: float) -> None:
        self.rng = rng
        self.locale = rng.one(ENGLISH if rng.maybe(english) else LATIN if rng.maybe(0.6) else OTHER_SCRIPTS)
        self.language = self.locale[:2]
        self.latin = self.locale not in OTHER_SCRIPTS
        self.space = "" if self.language in UNSPACED else " "
        self.rare = rng.one((0, 0.02, 0.1, 0.1, 0.2, 0.4, 0.9)) if self.latin else rng.uniform(0.1, 0.6)
        self.offset = rng.log_uniform(3, 100)
        self.givens = {
            "M": self._ranked("person", "first_names_male"),
            "F": self._ranked("person", "first_names_female"),
        }
        self.families = self._ranked("person", "last_names", "unisex_last_names")
        self.words = self._ranked("lorem", "word_list")
        if self.language == "en":
            self.words += sorted(english_terms(), key=lambda _: rng.random())
        towns = faker_list("address", self.locale, "localities", "cities", "city_names")
        count = rng.log_uniform(2, 400)
        self.towns = rng.some(towns, count) or [self.place() for _ in range(int(count))]

    def _ranked(self, provider: str, *names: str) -> list[str]:
        items = list(faker_list(provider, self.locale, *names) or faker_list(provider, "en_US", *names))
        return sorted(items, key=lambda _: self.rng.random())

    def _draw(self, items: Sequence[str], rare: float) -> str:
        if not self.rng.maybe(rare):
            return self.rng.zipf(items, self.offset)
        if self.latin:
            return self.rng.invented()
        head, tail = self.rng.one(items), self.rng.one(items)
        return head[: (len(head) + 1) // 2] + tail[len(tail) // 2 :]

    def given(self, sex: str) -> str:
        return self._draw(self.givens[sex], self.rare**2 if self.space else 0.6)

    def family(self) -> str:
        return self._draw(self.families, self.rare if self.space else 0.05)

    def word(self) -> str:
        return self._draw(self.words, self.rare / 3).lower()

    def phrase(self, low: int, high: int) -> str:
        return self.space.join(self.word() for _ in range(self.rng.randint(low, high))).title()

    def proper(self) -> str:
        """A distinctive word, as in the name of a firm or a place."""
        if not self.space:
            return self.given("M") + self.word()
        return self.family() if self.rng.maybe(0.55) else self._draw(self.words, 0.5).title()

    def place(self) -> str:
        if self.language != "en":
            return self.proper()
        prefix = self.rng.one(("North ", "East ", "New ", "Port ", "Lake ", "Saint ")) if self.rng.maybe(0.2) else ""
        return prefix + self.family() + (self.rng.one(TOWN_ENDS) if self.rng.maybe(0.6) else "")

    def town(self) -> str:
        return self.rng.zipf(self.towns, 2)

    def person(self) -> str:
        given, family = self.given(self.rng.one("MF")), self.family()
        return f"{given} {family}" if self.space else family + given
