"""Papers, in columns or as whole citations."""

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import Chance, options

VENUES = options("Journal of {}|International Conference on {}|{} Letters|Transactions on {}|Annals of {}|{} Review")
RECURRING = options("Editorial|Introduction|Book Reviews|Letter to the Editor|Preface|Erratum|Editor's Notes|Reply")
AUTHORS = options("{g} {f}|{g} {f}|{i}. {f}|{f}, {i}.|{f} {i}|{i} {f}|{f}, {g}")
CITATIONS = options(
    "{authors} ({year}). {title}. {venue}, {volume}, {pages}.|{authors}. {title}. In {venue}, pages {pages}, {year}.|"
    '{authors}, "{title}," {venue}, vol. {volume}, pp. {pages}, {year}|'
    "{authors}: {title}. {venue} {year};{volume}:{pages}"
)
LINKS = options("of|for|in|and|with|on|of the|using")
PARTS = [(": Part I", ": Part II"), (". I", ". II"), (" (Part 1)", " (Part 2)")]


class Publications(Domain):
    """Papers, among their companions and their authors' other work."""

    english = 0.88
    link_share = 0.4
    big_clusters_share = 0.3

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.choose_fields(["title", "authors"], {"year": 1.2, "venue": 1, "volume": 0.4, "pages": 0.5, "doi": 0.3})
        self.cited = rng.maybe(0.25)
        if self.cited:
            self.fields, self.extras = ["citation"], []
        self.venues = [rng.one(VENUES).format(self.words.phrase(1, 3)) for _ in range(int(rng.log_uniform(2, 80)))]
        self.authors = [
            (self.words.given(rng.one("MF")), self.words.family()) for _ in range(int(rng.log_uniform(40, 1200)))
        ]
        self.first_year = rng.randint(1970, 2018)
        self.plant(self._companion, 0.4)
        self.plant(self._follow_ups, 0.7)
        if self.has("year", "citation"):
            self.relatives.append((self._same_issue, rng.one((0, 0.3, 1))))
        self.plant(self._recurring, 0.4)

    def _paper(self, **shared: object) -> Entity:
        rng = self.rng
        words = [self.words.word() for _ in range(rng.randint(3, 10))]
        if self.words.language == "en":
            for _ in range(len(words) // 3):
                words.insert(rng.randrange(1, len(words)), rng.zipf(LINKS))
        year, page = rng.randint(self.first_year, 2024), rng.randint(1, 1500)
        paper = {
            "title": " ".join(words).capitalize(),
            "authors": tuple(dict.fromkeys(rng.zipf(self.authors, 50) for _ in range(rng.one((1, 2, 2, 3, 3, 4, 7))))),
            "venue": rng.zipf(self.venues),
            "year": year,
            "volume": year - self.first_year + rng.randint(1, 9),
            "pages": (page, page + rng.randint(1, 25)),
            "doi": rng.code("10.1%#0/??.#######").lower(),
        } | shared
        return paper | {"citation": (paper["title"], paper["pages"])}

    def entity(self) -> Entity:
        return self._paper()

    def _companion(self, paper: Entity) -> list[Entity]:
        first, second = self.rng.one(PARTS)
        same = {field: paper[field] for field in ("authors", "venue", "year", "volume")}
        title, last = paper["title"], paper["pages"][1]
        paper["title"] += first
        return [self._paper(title=title + second, pages=(last + 1, last + self.rng.randint(5, 20)), **same)]

    def _follow_ups(self, paper: Entity) -> list[Entity]:
        words = paper["title"].split()
        titles = []
        for _ in range(self.rng.randint(1, 3)):
            kept, new = words[: self.rng.randint(1, max(1, len(words) - 3))], self.words.phrase(3, 5).split()
            titles.append(" ".join(self.rng.one((kept + new, new + kept))).capitalize())
        return [self._paper(title=title, authors=paper["authors"][: self.rng.randint(1, 6)]) for title in titles]

    def _same_issue(self, paper: Entity) -> list[Entity]:
        same = {field: paper[field] for field in ("venue", "year", "volume", "issue") if field in paper}
        return [self._paper() | same for _ in range(int(self.rng.log_uniform(2, 25)))]

    def _recurring(self, paper: Entity) -> list[Entity]:
        same = {"title": self.rng.zipf(RECURRING), "venue": paper["venue"]}
        if self.rng.maybe(0.5):
            same["authors"] = paper["authors"][:1]
        return [self._paper(year=paper["year"] - back, **same) for back in range(int(self.rng.log_uniform(2, 35)))]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        value = entity[field]
        match field:
            case "citation":
                parts = {
                    part: self.write(part, entity, source)
                    for part in ("authors", "title", "venue", "year", "volume", "pages")
                }
                parts |= {part: "" for part in ("venue", "volume", "pages") if source.slips("no " + part, 0.8)}
                return " ".join(source.usually("citation", CITATIONS).format(**parts).replace(" ,", "").split())
            case "title":
                title = value if entity["kin"] else " ".join(source.reworded(value.split()))
                return source.usually("title", (str, str, str.title))(title) + "." * source.slips("full stop", 0.3)
            case "authors":
                style = source.usually("authors", AUTHORS)
                names = [style.format(g=given, i=given[0], f=family) for given, family in value]
                if len(names) > 2 and source.slips("et al"):
                    return names[0] + " et al."
                if source.slips("author order", 0.3, 0.8):
                    self.rng.shuffle(names)
                return source.usually("author joint", (", ", ", ", "; ", " and ")).join(names)
            case "venue":
                words = [word for word in value.split() if word not in ("of", "on")]
                forms = (value, value, " ".join(word[:4] + "." for word in words), "".join(word[0] for word in words))
                return forms[source.usually("venue", range(4))]
            case "pages":
                return source.usually("pages", ("{0}-{1}", "{0}--{1}", "{0}–{1}", "{0}")).format(
                    *value,
                )
            case "doi":
                return source.usually("doi", ("", "", "https://doi.org/", "doi:")) + str(value)
            case "year" if not entity["kin"] and source.slips("year off", 0.4, 0.12):
                return str(value + self.rng.one((-1, 1)))
        return str(value)
