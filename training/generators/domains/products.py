"""Products as shops list them."""

from typing import NamedTuple

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import Chance, options

GOODS = options(
    "Wireless Headphones|Digital Camera|Laptop|LED Monitor|Memory Card|Coffee Maker|Running Shoes|T-Shirt|"
    "Backpack|Shampoo|Ink Cartridge|Router|Hard Drive|Cordless Drill|Speaker|Office Chair|"
    "Green Tea|Pale Ale|Antivirus Software|Phone Case"
)
PUFFS = options(
    "New|Free Shipping|Genuine|Best Seller|Premium|Retail|OEM|Sale|with Warranty|High Quality|Official|in Box"
)
COLOURS = [
    options(c) for c in ["Black|Blk", "White|Wht", "Silver|Slv", "Red", "Blue", "Grey|Gray", "Green", "Pink", "Navy"]
]
SIZES = options("S|M|L|XL|XS|XXL")
UNITS = [
    (options("{}GB|{} GB|{}gb|{} G"), (8, 16, 32, 64, 128, 256, 512)),
    (options('{}"|{} inch|{}-Inch|{}in'), (13, 15, 17, 19, 24, 27, 32)),
    (options("{}ml|{} ml|{} mL"), (100, 250, 330, 500, 750)),
    (options("{}-Pack|Pack of {}|{} pk|x{}"), (2, 3, 4, 6, 12, 24)),
    (options("Size {}|Sz {}|({})"), (6, 7, 8, 9, 10, 11)),
    (options("v{}|{}.0|Version {}"), (2, 3, 4, 5, 6, 7)),
]


class Item(NamedTuple):
    line: str
    model: str
    size: int
    colour: int


class Products(Domain):
    """Goods, among their variants of size, colour and model."""

    english = 0.8
    link_share = 0.55

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.choose_fields(["title"], {"brand": 0.55, "price": 0.65, "description": 0.4, "category": 0.35, "sku": 0.25})
        self.brands = [self.words.proper() for _ in range(int(rng.log_uniform(3, 150)))]
        goods = [self.words.phrase(1, 2) for _ in range(25)] + (GOODS * 2 if self.words.language == "en" else [])
        self.goods = [
            (good, rng.one(UNITS), self.words.phrase(1, 2)) for good in rng.some(goods, rng.log_uniform(2, 50))
        ]
        self.models = rng.one((0, 0.5, 0.9, 1))
        self.wordiness = rng.one((0, 2, 4, 8))
        self.drift = rng.one((0, 0.03, 0.1, 0.3))
        self.plant(self._variants, 0.85)
        if rng.maybe(0.25):  # of the box or the shelf, and so different for each record
            self.fields += rng.some(["colour", "size"], rng.one((1, 1, 2)))
        self.plant(self._same_range, 0.6)

    def entity(self) -> Entity:
        rng = self.rng
        good, unit, category = rng.zipf(self.goods)
        model = rng.code(rng.one(("??-%##", "???-?%#", "?%##0", "??%#-??", "%###?", "??-%###?"))) * rng.maybe(
            self.models
        )
        size = rng.one(unit[1]) if rng.maybe(0.6) else 0
        colour = rng.randrange(len(COLOURS)) if rng.maybe(0.5) else -1
        return {
            "title": Item(self.words.phrase(1, 2 if model else 3), model, size, colour),
            "brand": rng.zipf(self.brands),
            "good": good,
            "unit": unit,
            "features": [self.words.phrase(1, 1) for _ in range(rng.randint(0, self.wordiness))],
            "price": round(rng.log_uniform(3, 1500)) - 0.01,
            "description": self.words.phrase(6, 25).lower() if "description" in self.fields + self.extras else "",
            "category": category,
            "sku": rng.digits(12),
            "colour": "",
            "size": "",
        }

    def _variants(self, product: Entity) -> list[Entity]:
        rng, item, count = self.rng, product["title"], self.rng.randint(2, 5)
        axis = rng.one(("size", "colour", "model", "model") if item.model else ("size", "colour"))
        if axis == "model":
            at = rng.one([at for at, char in enumerate(item.model) if char.isdigit()])
            values = [item.model[:at] + digit + item.model[at + 1 :] for digit in "123456789"]
        else:
            values = product["unit"][1] if axis == "size" else range(len(COLOURS))
        product["title"], *items = [item._replace(**{axis: value}) for value in rng.some(values, count)]
        prices = [
            product["price"] if axis == "colour" else round(product["price"] * rng.uniform(0.7, 1.6)) - 0.01
            for _ in items
        ]
        return [product | {"title": i, "sku": rng.digits(12), "price": p} for i, p in zip(items, prices, strict=True)]

    def _same_range(self, product: Entity) -> list[Entity]:
        same = {field: product[field] for field in ("brand", "good", "category", "features")}
        return [self.entity() | same for _ in range(self.rng.randint(1, 3))]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        rng = self.rng
        match field:
            case "title":
                return self._write_title(entity, source)
            case "price":
                return source.money(round(entity[field] * (1 + rng.uniform(-self.drift, self.drift)), 2))
            case "description":
                kept = source.usually("description", (1, 1, 0.7, 0.3))
                words = [word if rng.maybe(kept) else self.words.word() for word in entity[field].split()]
                text = " ".join(words[: source.usually("description length", (8, 99, 99))])
                return (
                    f"{self._write_title(entity, source)} {text}" if source.always("repeats title", (0, 0, 1)) else text
                )
            case "sku" if source.always("own skus", (0, 0, 1)) and not source.careful:
                return rng.code("??######")
            case "colour":
                return rng.one(COLOURS[: source.always("colours", (3, 5, 9))])[0]
            case "size":
                return rng.one(SIZES[: source.always("sizes", (3, 4, 6))])
            case "category" if source.slips("other category"):
                return rng.one(self.goods)[2]
        return str(entity[field])

    def _write_title(self, product: Entity, source: Source) -> str:
        rng, (line, model, size, colour) = self.rng, product["title"]
        others = [other["title"] for other in product["kin"] if other["title"].line == line]
        if all(other.size == size for other in others) and source.slips("no size", 0.8, 0.5):
            size = 0
        if all(other.colour == colour for other in others) and source.slips("no colour", 0.8, 0.6):
            colour = -1
        if model and all(other.model == model for other in others) and source.slips("no model", 0.6, 0.3):
            model = ""
        elif model and source.slips("no line", 0.7, 0.6):
            line = ""
        model = model.replace("-", source.usually("hyphen", ("-", "-", "", " ")))
        if model and source.slips("model suffix", 0.4, 0.3):
            model += rng.one(("/B", "-US", "LL/A", "EU"))
        parts = {
            "b": "" if source.slips("no brand", 0.5) else product["brand"],
            "l": line,
            "m": model,
            "g": product["good"].split()[-1] if source.slips("short good") else product["good"],
            "s": rng.one(product["unit"][0]).format(size) if size else "",
            "c": rng.one(COLOURS[colour]) if colour >= 0 else "",
            "f": " ".join(
                word for word in source.reworded(product["features"]) if not source.slips("no feature", 0.9, 1)
            ),
            "-": source.usually("separator", ("", "-", "|")),
        }
        words = [
            parts[part] for part in source.usually("order", ("blmgsfc", "blsgfc-m", "bmlfg-cs", "gblmscf", "bclgfsm"))
        ]
        while len(words) < 12 and source.slips("puff", 0.7, 0.5):
            words.insert(rng.one((0, len(words), len(words))), rng.one((rng.zipf(PUFFS), self.words.phrase(1, 2))))
        return " ".join(filter(None, words)).strip("-| ")


class Catalogue(Domain):
    """One shop's stock list, in which a line comes in several sizes and colours that differ in nothing else."""

    english = 0.7
    link_share = 0.15

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.choose_fields(["title"], {"brand": 0.4, "price": 0.5, "category": 0.3, "sku": 0.15})
        unit = rng.one(UNITS)
        scales = {
            "size": rng.one((SIZES, [unit[0][0].format(size) for size in unit[1]])),
            "colour": [spellings[0] for spellings in COLOURS],
            "variant": [self.words.phrase(1, 1) for _ in range(rng.randint(3, 12))],
        }
        self.scales = {axis: scales[axis] for axis in rng.some(list(scales), rng.one((1, 2, 2)))}
        self.in_title, self.plain_share = rng.maybe(0.45), rng.one((0, 0.3, 0.6, 0.9))
        self.fields += list(self.scales)
        self.idle = [axis for axis in ("size", "colour") if self.in_title and rng.maybe(0.25)]
        self.brands = [self.words.proper() for _ in range(int(rng.log_uniform(3, 60)))]
        self.goods = rng.some(GOODS, rng.randint(1, 12))
        self.waiting: list[Entity] = []

    def entity(self) -> Entity:
        if not self.waiting:
            self.waiting = self._line()
        return self.waiting.pop()

    def _line(self) -> list[Entity]:
        rng, good = self.rng, self.rng.one(self.goods)
        name = rng.invented() if rng.maybe(0.5) else self.words.phrase(1, 2)
        line = {
            "title": f"{name} {good}",
            "brand": rng.zipf(self.brands),
            "category": good,
            "telling": set(self.scales),
        }
        items = [line | {"price": f"{rng.randint(3, 150)}.99"}]
        for axis, scale in self.scales.items():
            plain = [""] if self.in_title or rng.maybe(0.2) else [rng.one(scale)]
            values = plain if rng.maybe(self.plain_share) else rng.some(scale, rng.randint(2, 4))
            items = [item | {axis: value} for item in items for value in values]
        return [item | {"sku": rng.digits(8)} for item in items]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        if not self.in_title or field not in ("title", *self.scales):
            return str(entity[field])
        if field != "title":
            return {}
        words = [*([] if self.has("brand") else [entity["brand"]]), entity["title"], *map(entity.get, self.scales)]
        if source.slips("moved word", 0.5):
            words.append(words.pop(0))
        idle = {axis: self.rng.one(SIZES) if axis == "size" else self.rng.one(COLOURS)[0] for axis in self.idle}
        return {"title": " ".join(filter(None, words)), **idle}
