"""Watch lists and authority files, which know one party under several names."""

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import CONFUSIONS, Source
from training.generators.vocabulary import Chance, options

from .organisations import FORMS, TRADES

PARTICLES = options("al-|al |el |de |van |bin |abu |da |mc")
BODIES = options(
    "Foundation|Society|Committee|Organization|Group|Company|Institute|Association|Bureau|Enterprise|Union"
)


class Aliases(Domain):
    """An alias keeps the rare words of a name, perhaps respelled. The common ones come and go."""

    english = 0.6
    link_share = 0.55
    master_share = 0.85
    no_duplicates_share = 0.03
    big_clusters_share = 0.1

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields = ["name", *(["country"] if rng.maybe(0.2) else [])]
        self.personal = rng.one((0, 0, 1, 1, 0.5))
        self.freedom = rng.uniform(0.15, 0.6)
        self.particles = rng.one((0, 0, 0.3))
        common = [self.words.phrase(1, 1) for _ in range(60)]
        self.common = rng.some(common + (TRADES + BODIES * 2) * (self.words.language == "en"), rng.log_uniform(20, 110))
        self.forms = [form for forms in rng.some(list(FORMS.values())[:8], rng.randint(1, 4)) for form in forms]
        self.countries = [self.words.place() for _ in range(rng.randint(3, 40))]
        self.plant(self._namesakes, 0.8)

    def entity(self) -> Entity:
        rng, words = self.rng, self.words
        if personal := rng.maybe(self.personal):
            sex = rng.one("MMF")
            rare = [rng.one(PARTICLES) * rng.maybe(self.particles) + words.family() for _ in range(rng.one((1, 1, 2)))]
            common = [words.given(sex) for _ in range(rng.one((1, 2, 2, 3)))]
        else:
            rare = [rng.one((words.proper(), rng.invented())) for _ in range(rng.one((1, 1, 2, 2, 3)))]
            common = [rng.zipf(self.common) for _ in range(rng.one((0, 1, 2, 2, 3, 4)))]
        name = (tuple(rare), tuple(common))
        return {"name": name, "personal": personal, "form": rng.zipf(self.forms), "country": rng.zipf(self.countries)}

    def _namesakes(self, party: Entity) -> list[Entity]:
        """Others that have only its common words, or only a person's surname."""
        others, (rare, common) = [self.entity() for _ in range(self.rng.randint(1, 3))], party["name"]
        alike = [other for other in others if other["personal"] == party["personal"]]
        if party["personal"] and self.rng.maybe(0.6):
            return [o | {"name": (rare, o["name"][1])} for o in alike if not set(o["name"][1]) & set(common)]
        return [other | {"name": (other["name"][0], common)} for other in alike]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        if field != "name":
            return str(entity[field])
        rng, freedom = self.rng, 0 if source.careful else self.freedom
        rare, common = (
            [self._respelled(word) if rng.maybe(freedom) else word for word in own] for own in entity[field]
        )
        if len(rare) > 1 and rng.maybe(freedom / 2):
            rare.pop()
        if entity["personal"]:
            common = [word for at, word in enumerate(common) if not (at and rng.maybe(freedom))]
            common += [self.words.given("M")] * rng.maybe(freedom / 2)
            order = source.usually("order", ("{r}, {c}", "{r}, {c}", "{c} {r}"))
            return order.format(r=" ".join(rare), c=" ".join(common))
        common = [rng.zipf(self.common) if rng.maybe(freedom / 2) else w for w in common if not rng.maybe(freedom / 2)]
        common += [rng.zipf(self.common) for _ in range(rng.maybe(freedom) * rng.randint(1, 3))]
        name = " ".join(common + rare if rng.maybe(freedom / 2) else rare + common)
        forms = rng.zipf(self.forms) if rng.maybe(freedom / 2) else entity["form"]
        return str(rng.one(forms).format(name)) if source.usually("form", (0, 1, 1)) else name

    def _respelled(self, word: str) -> str:
        """As another language would write its sounds."""
        for _ in range(self.rng.one((1, 1, 2))):
            fits = [pair for pair in CONFUSIONS["sound"] + CONFUSIONS["romanised"] if pair[0] in word]
            word = word.replace(*self.rng.one(fits), 1) if fits else word
        return word
