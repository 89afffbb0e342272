"""Things that come in groups and share most of their fields: tracks, courses, episodes, films and payments."""

from datetime import timedelta

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import ROMAN, Chance, options

# What each catalogue calls the group, maker, position, length and genre.
CATALOGUES = {
    "tracks": options("album|artist|track|length|genre"),
    "courses": options("department|instructor|course code|credits|level"),
    "episodes": options("series|director|episode|runtime|network"),
    "films": options("studio|director|catalogue no|runtime|genre"),
    "books": options("publisher|authors|isbn|pages|subject"),
}
ROLES = options("group|maker|position|length|genre")


class Media(Domain):
    """Items of albums, departments and series."""

    english = 0.75
    no_duplicates_share = 0.35
    big_clusters_share = 0.05

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.catalogue = rng.one(["tracks", *CATALOGUES])
        self.headers = dict(zip(ROLES, CATALOGUES[self.catalogue], strict=True))
        self.choose_fields(
            ["title", rng.one(("group", "maker"))],
            {"position": 0.6, "length": 0.7, "year": 0.7, "genre": 0.5, "price": 0.2},
        )
        self.fields += [role for role in ("group", "maker") if not self.has(role) and rng.maybe(0.7)]
        self.genres = [self.words.phrase(1, 1) for _ in range(rng.randint(2, 20))]
        self.makers = [self.words.person() for _ in range(int(rng.log_uniform(20, 400)))]
        self.group_size = rng.one((1, 1, 4, 12, 25))
        self.group: Entity = {}
        self.position = 0
        self.plant(self._sequels, 0.6)
        if self.has("year", "length", "position"):
            self.plant(self._same_title, 0.4)

    def _new_group(self) -> Entity:
        return {
            "group": self.words.phrase(1, 3),
            "maker": self.rng.zipf(self.makers, 30),
            "year": self.rng.randint(1960, 2024),
            "genre": self.rng.zipf(self.genres),
            "price": self.rng.one((0.99, 0.99, 1.29, 9.99)),
        }

    def _item(self, group: Entity) -> Entity:
        rng = self.rng
        self.position += 1
        position = {
            "tracks": str(self.position),
            "courses": f"{group['group'][:4].upper()} {100 + self.position * 7}",
            "episodes": f"S{1 + self.position // 10:02}E{1 + self.position % 10:02}",
        }.get(self.catalogue) or rng.code("978#########")
        length = rng.randint(2, 5) if self.catalogue == "courses" else rng.randint(80, 420)
        return group | {"title": self.words.phrase(rng.one((1, 2, 2)), 5), "position": position, "length": length}

    def entity(self) -> Entity:
        if not self.group or self.rng.maybe(1 / self.group_size):
            self.group, self.position = self._new_group(), 0
        return self._item(self.group)

    def _sequels(self, item: Entity) -> list[Entity]:
        form, numbers = self.rng.one(("{} {}", "{}, Part {}", "{} Vol. {}", "{} ({})")), self.rng.one((ROMAN, "12345"))
        title, gap = item["title"], 2 * (self.catalogue in ("films", "books"))
        if not gap:
            item["title"] = form.format(title, numbers[0])
        count = self.rng.randint(2, 4)
        return [
            self._item(item) | {"title": form.format(title, numbers[n]), "year": item["year"] + gap * n}
            for n in range(1, count)
        ]

    def _same_title(self, item: Entity) -> list[Entity]:
        other = self._item(self._new_group()) | {"title": item["title"]}
        return [other] if other["maker"] != item["maker"] else []

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        value = entity[field]
        if field == "title":
            if source.slips("edition", 0.5):
                value += self.rng.one((" [Explicit]", " (HD)", f" ({entity['year']})", f" - {entity['group']}", " *"))
            if self.catalogue == "tracks" and source.slips("numbered", 0.4):
                value = f"{entity['position']:0>2} - {value}"
        elif field == "maker" and source.slips("maker inverted", 0.4, 0.8):
            value = ", ".join(reversed(value.split(" ", 1)))
        elif field == "length" and self.catalogue == "tracks":
            value += self.rng.randint(-2, 2) * source.slips("timing", 0.7, 0.8)
            value = source.usually("length", ("{0}:{1:02}", "{2}", "{2}000", "{0}m {1}s")).format(
                *divmod(value, 60), value
            )
        elif field == "genre" and source.slips("other genre"):
            value = self.rng.one(self.genres)
        return {self.headers.get(field, field): str(value)}


class Payments(Domain):
    """Payments or bookings: a double entry is the same, and next month's is not."""

    no_duplicates_share = 0.2
    big_clusters_share = 0

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.choose_fields(["payee", "date", "amount"], {"reference": 0.8, "memo": 0.5, "account": 0.4})
        self.payees = [
            (
                rng.one((self.words.person(), f"{self.words.proper()} {self.words.phrase(1, 1)}")),
                self.words.phrase(1, 3),
            )
            for _ in range(int(rng.log_uniform(8, 300)))
        ]
        self.accounts = [rng.code("%###") for _ in range(rng.randint(1, 8))]
        self.prefix, self.serial = rng.one(("INV-", "", "TX", "2023/")), rng.randint(1000, 900_000)
        self.relatives.append((self._recurring, rng.rate(0.9, 0.05, 0.8)))

    def _reference(self) -> str:
        self.serial += self.rng.randint(1, 40)
        return f"{self.prefix}{self.serial}"

    def entity(self) -> Entity:
        rng = self.rng
        payee, memo = rng.zipf(self.payees)
        return {
            "payee": payee,
            "memo": memo,
            "date": rng.day(2022, 2023),
            "amount": round(rng.log_uniform(5, 5000), rng.one((0, 2, 2))),
            "reference": self._reference(),
            "account": rng.zipf(self.accounts),
        }

    def _recurring(self, payment: Entity) -> list[Entity]:
        days = self.rng.one((7, 14, 30.5, 30.5, 30.5, 91))
        dates = [payment["date"] + timedelta(round(days * n)) for n in range(1, self.rng.randint(2, 12))]
        return [payment | {"date": day, "reference": self._reference()} for day in dates]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        value = entity[field]
        match field:
            case "date":
                return source.date(value + timedelta(self.rng.randint(1, 2) * source.slips("posted late", 0.3)))
            case "amount":
                return source.money(value)
            case "payee" if source.slips("bank style", 0.4, 0.8):
                return self.rng.one(("POS ", "DD ", "PAYPAL *", "")) + str(value).upper()[:18]
            case "reference" if source.slips("bare reference", 0.4):
                return str(value).removeprefix(self.prefix)
        return str(value)
