"""Lists of one column: encyclopaedia titles, and short terms that are often misspelled."""

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import ROMAN, Chance, faker_list, options

# Each template's usual wording comes first. x: a proper name, t: a town, y: a year, n: a number, w: the table's topic.
TEMPLATES = [
    options(line)
    for line in """{y} {x} League season|{x} League {y}|{y} {x} League|{y} in the {x} League
{y} {x} {w} team|{y} {x} {w} season|{x} {w} team ({y})
{x} Stadium ({t})|{x} Stadium, {t}|{t} {x} Stadium|{x} Arena ({t})
{x} {w} election, {y}|{y} {x} {w} election|{x} {w} elections of {y}
{x} railway station|{x} station|{x} Station ({t})|{x} train station
{x} {w} ({t})|{x} {w}, {t}|{w} of {x} ({t})
{x} Route {n}|Route {n} ({x})|{x} State Route {n}|{x} Highway {n}
{x} at the {y} {w} Games|{x} at {y} {w} Games|{y} {w} Games: {x}
{x} {r} of {t}|{x} {r}, King of {t}|{x} {r} ({t})
No. {n} {x} Squadron|{n} Squadron {x}|{x} Squadron No. {n}
{p}|{p} ({w})|{p} (born {y})|{p} of {t}
{x} {w} Party|{w} Party of {x}|{w} Party ({x})
{t} {x} F.C.|FC {t} {x}|{t} {x}|{t} {x} Football Club
{x} {w} Museum|{x} Museum of {w}|The {x} {w} Museum|Museum of {w}, {x}""".splitlines()
]


class Titles(Domain):
    """Templated titles, which differ from their neighbours by a year, a number or a place."""

    english = 0.85
    link_share = 0.8
    master_share = 0.85
    big_clusters_share = 0.03

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields = ["title"]
        self.templates = rng.some(TEMPLATES, rng.one((1, 1, 2, 5)))
        self.topics = [self.words.phrase(1, 1) for _ in range(rng.randint(1, 12))]
        self.rewording = rng.uniform(0.4, 1)
        self.relatives.append((self._series, rng.rate(0.9, 0.1, 0.9)))

    def _slots(self) -> Entity:
        rng, words = self.rng, self.words
        return {
            "x": words.proper() if rng.maybe(0.6) else f"{words.proper()} {words.proper()}",
            "t": words.town(),
            "y": rng.randint(1920, 2020),
            "n": rng.randint(1, 400),
            "r": rng.one(ROMAN),
            "w": rng.zipf(self.topics),
            "p": words.person(),
        }

    def _titled(self, template: list[str], slots: Entity) -> Entity:
        return {"title": template[0].format(**slots), "template": template, "slots": slots}

    def entity(self) -> Entity:
        return self._titled(self.rng.zipf(self.templates), self._slots())

    def _series(self, entity: Entity) -> list[Entity]:
        template, slots = entity["template"], entity["slots"]
        slot = self.rng.one([slot for slot in slots if all(f"{{{slot}}}" in form for form in template)])
        steps = range(1, int(self.rng.log_uniform(2, 15)))
        values = [slots[slot] + step if slot in "yn" else self._slots()[slot] for step in steps]
        return [self._titled(template, slots | {slot: value}) for value in values]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        if source.careful or not self.rng.maybe(self.rewording):
            return str(entity[field])
        title: str = self.rng.one(entity["template"]).format(**entity["slots"])
        if source.slips("qualifier", 0.6):
            title += f" ({self.words.word()})"
        if source.slips("punctuation", 0.6):
            title = title.replace(" ", self.rng.one(("-", " - ")), 1)
        return title


class Terms(Domain):
    """Towns, job titles or brands, typed freely many times."""

    link_share = 0.3
    master_share = 0.9
    no_duplicates_share = 0.05
    big_clusters_share = 0.9

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields = [rng.one(("town", "job", "brand", "category"))]
        self.jobs = faker_list("job", self.words.locale, "jobs")
        self.misspelling = rng.uniform(0.1, 0.95)
        self.qualifiers = [self.words.phrase(1, 1) for _ in range(rng.randint(4, 40))]

    def entity(self) -> Entity:
        field = self.fields[0]
        if field == "job" and self.jobs and self.rng.maybe(0.9):
            return {field: self.rng.one(self.jobs)}
        if field == "town":
            return {field: self.rng.one(self.words.towns) if self.rng.maybe(0.4) else self.words.place()}
        return {field: self.words.proper() if field == "brand" else self.words.phrase(2, 3)}

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        term = str(entity[field])
        for share in (self.misspelling, self.misspelling / 3):
            term = source.typo(term, gentle=True) if not source.careful and self.rng.maybe(share) else term
        if field in ("town", "brand") and source.slips("qualified", 0.5, 0.8):
            term = self.rng.one(("{} {}", "{} {}", "{}-{}", "{} ({})")).format(term, self.rng.zipf(self.qualifiers))
        if source.slips("joined", 0.5, 0.2):
            term = term.replace(" ", self.rng.one(("", "-")))
        if ", " in term and source.slips("uninverted", 0.8, 0.8):
            term = " ".join(reversed(term.split(", ")))
        return term
