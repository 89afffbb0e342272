"""One product as many shops offer it, each in its own words."""

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import Chance

from .products import COLOURS, GOODS, PUFFS, UNITS


class Offers(Domain):
    """A model number or a name identifies the product. The other words are a shop's choice among its category's."""

    english = 0.85
    link_share = 0.5
    master_share = 0.15
    no_duplicates_share = 0.02
    big_clusters_share = 0.7

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.choose_fields(["title"], {"brand": 0.35, "category": 0.4, "price": 0.5, "description": 0.45, "shop": 0.3})
        self.brands = [self.words.proper() for _ in range(int(rng.log_uniform(4, 200)))]
        goods = rng.some(GOODS if self.words.language == "en" else [], rng.randint(1, 12))
        self.goods = [
            (good, rng.some(UNITS, 2), [self.words.phrase(1, 2) for _ in range(rng.randint(8, 50))])
            for good in goods or [self.words.phrase(1, 2) for _ in range(rng.randint(1, 12))]
        ]
        self.shops = [rng.one((rng.digits(3), self.words.proper())) for _ in range(rng.randint(3, 80))]
        self.numbered, self.wordiness = rng.one((0, 0.1, 0.7, 1, 1)), rng.one((1, 3, 6, 10))
        self.drift = rng.one((0.05, 0.15, 0.3))
        self.plant(self._series, 0.9)

    def entity(self) -> Entity:
        rng = self.rng
        good, units, features = rng.zipf(self.goods)
        model = rng.code(rng.one(("???%###??", "??%#?%#", "??-%###", "?%##", "???%##?", "??%#???%##")))
        numbered = rng.maybe(self.numbered)
        line = rng.zipf(features) if numbered else f"{self.words.proper()} {self.words.phrase(1, 3)}"
        facts = [rng.one(forms).format(rng.one(sizes)) for forms, sizes in units] + [rng.one(COLOURS)[0]]
        return {
            "title": (line, model * numbered),
            "brand": rng.zipf(self.brands),
            "category": good,
            "facts": facts + [rng.zipf(features) for _ in range(self.wordiness)],
            "price": round(rng.log_uniform(8, 1500)) - 0.01,
            "description": self.words.phrase(8, 25).lower(),
            "shop": "",
        }

    def _series(self, product: Entity) -> list[Entity]:
        """The next models, or the next editions."""
        rng, (line, model), count = self.rng, product["title"], self.rng.randint(1, 4)
        if model:
            places = [rng.randrange(1, len(model)) for _ in range(count)]
            fills = [rng.code("#" if model[at].isdigit() else "?") for at in places]
            titles = [(line, model[:at] + fill + model[at + 1 :]) for at, fill in zip(places, fills, strict=True)]
        else:
            first = rng.one((2, 7, 2005))
            editions = rng.one((range(first, first + 5), ("Standard", "Professional", "Deluxe", "Upgrade", "Home")))
            product["title"], *titles = [(f"{line} {edition}", "") for edition in rng.some(editions, count + 1)]
        return [product | {"title": title, "price": product["price"] * rng.uniform(0.6, 1.8)} for title in titles]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        rng = self.rng
        match field:
            case "title":
                return self._write_title(entity, source)
            case "price":
                return source.money(round(entity[field] * rng.lognormvariate(0, self.drift), 2))
            case "shop":
                return rng.zipf(self.shops)
            case "brand" if rng.maybe(source.always("no maker", (0, 0, 0.5, 0.9))):
                return ""
            case "description" if source.usually("own words", (0, 1, 1)):
                words = self.words.phrase(6, 25).split() + rng.some(self._write_title(entity, source).split(), 3)
                return " ".join(rng.some(words, len(words))).lower()
        return str(entity[field])

    def _write_title(self, product: Entity, source: Source) -> str:
        rng, (line, model) = self.rng, product["title"]
        share = rng.random() * source.always("facts", (0.2, 0.6, 1))
        facts = [fact for fact in (product["category"], *product["facts"]) if rng.maybe(share)]
        if model and source.slips("model apart", 0.6, 0.3):
            model = rng.one((f"{model[:3]} {model[3:]}", model.replace("-", ""), f"{model}/{rng.code('?#')}"))
        if not model and not product["kin"]:
            line = " ".join(source.reworded(line.split()))
        named = [line, model] if not model or rng.maybe(0.4) else [model]
        if rng.maybe(source.always("maker", (0.1, 0.8, 1, 1))):
            named.insert(0, product["brand"])
        if source.slips("stock number", 0.5, 0.8):
            named.insert(rng.randrange(2), rng.code(rng.one(("%####", "%#######", "??%####"))))
        rest = rng.some(facts, len(facts)) + [rng.zipf(PUFFS)] * source.slips("puff", 0.8, 0.6)
        at = rng.randint(0, len(rest)) * rng.maybe(0.25)
        return " ".join(filter(None, [*named[:-1], *rest[:at], named[-1], *rest[at:]]))
