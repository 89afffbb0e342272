"""Firms, institutions as authors cite them, and ledgers that name one party many times."""

from typing import NamedTuple

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source, pairs, slug
from training.generators.vocabulary import ROMAN, Chance, options

from .addresses import AddressBook

FORMS = {
    language: [options(form) for form in forms.split(";")]
    for language, forms in {
        "en": "{} Inc|{}, Inc.|{} Incorporated;{} Ltd|{} Limited|{} Ltd.;{} LLC|{}, L.L.C.;"
        "{} Corp|{} Corporation;{} Co.|{} Company;{} LP|{}, L.P.;{}",
        "de": "{} GmbH|{} G.m.b.H.|{} Gesellschaft mbH;{} AG|{} Aktiengesellschaft;{} GmbH & Co. KG|{} GmbH und Co KG",
        "fr": "{} SARL|SARL {}|{} S.A.R.L.;{} SA|{} S.A.|{} Société Anonyme;{} SAS|SAS {}",
        "es": "{} S.L.|{} SL|{} Sociedad Limitada;{} S.A.|{}, SA;{} S.A. de C.V.|{} SA de CV",
        "it": "{} S.r.l.|{} SRL;{} S.p.A.|{} SPA",
        "nl": "{} B.V.|{} BV;{} N.V.|{} NV",
        "pl": "{} Sp. z o.o.|{} sp zoo;{} S.A.|{} Spółka Akcyjna",
        "sv": "{} AB|AB {}|{} Aktiebolag",
        "ru": "ООО «{}»|{}, ООО|Общество с ограниченной ответственностью {};АО {}|Акционерное общество «{}»",
        "ja": "株式会社{}|{}株式会社|㈱{}|(株){}|{}（株）;有限会社{}|(有){}|㈲{}",
        "ko": "주식회사 {}|(주){}|{}(주)|㈜{}|{} 주식회사;유한회사 {}|(유){}",
        "zh": "{}有限公司|{}有限责任公司|{}公司;{}股份有限公司|{}(股份)公司",
    }.items()
}
TRADES = options(
    "Services|Holdings|Construction|Engineering|Technologies|Capital|Consulting|Logistics|Foods|Properties|Manufacturing|"
    "International|Associates|Medical Center|Insurance|Motors|Energy|Real Estate|Financial Services|Media|Management|"
    "Pharmaceuticals|Brothers|Electric|Trading|Plumbing and Heating|Bank|Restaurant|Cafe|Dental Care|Primary School"
)
SHORT = pairs(
    "Services>Svcs|Holdings>Hldgs|Construction>Constr|Engineering>Eng|Technologies>Tech|Manufacturing>Mfg|and>&|"
    "International>Intl|Associates>Assoc|Medical>Med|Center>Ctr|Insurance>Ins|Financial>Fin|Management>Mgmt|"
    "Pharmaceuticals>Pharma|Brothers>Bros|University>Univ|Institute>Inst|Department>Dept|Technology>Technol|"
    "National>Natl|Laboratory>Lab|Hospital>Hosp|College>Coll|Research>Res"
)
INSTITUTIONS = options(
    "University of {}|{} University|{} Institute of Technology|{} State University|{} Research Center|{} College|"
    "{} National Laboratory|{} General Hospital|Technical University of {}|{} Labs|Universidad de {}|Universität {}"
)
EVENT = options("year|amount|agency|date|purpose|topics|staff|point")
SUBJECTS = options("Computer Science|Physics|Mathematics|Medicine|Chemistry|Electrical Engineering|Biology|Economics")
COUNTRIES = [
    options(c)
    for c in ["USA|United States|U.S.A.", "UK|United Kingdom", "Germany", "China|P.R. China", "Spain", "Canada"]
]


class FirmName(NamedTuple):
    stem: str
    trade: str
    series: str = ""


class Organisations(Domain):
    """Firms, among their numbered sisters, branches and rivals."""

    link_share = 0.38

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.book = AddressBook(rng, self.words)
        self.choose_fields(["name"], {"number": 0.3, "address": 0.75, "phone": 0.5, "website": 0.35, "industry": 0.25})
        if rng.maybe(0.3):
            self.fields = ["name"]
        local = [self.words.phrase(1, 1) for _ in range(30)]
        self.trades = rng.some(TRADES if self.words.language == "en" else local, rng.log_uniform(3, 31))
        self.forms = FORMS.get(self.words.language, FORMS["en"]) if rng.maybe(0.8) else [["{}"]]
        self.numbers = rng.one(("########", "##-#######", "HRB %####", "??#########"))
        self.plant(self._rivals, 0.5)
        self.plant(self._sisters, 0.4)
        self.plant(self._tenants, 0.4)
        self.plant(self._subsidiary, 0.25)
        if self.has("address") and self.has("phone", "number"):
            self.plant(self._branches, 0.25)

    def entity(self) -> Entity:
        rng, words = self.rng, self.words
        stem = words.proper()
        if words.space and rng.maybe(0.5):
            stem += rng.one((" ", " ", " ", "-", " and " if words.language == "en" else " & ")) + words.proper()
        elif words.latin and rng.maybe(0.1):
            stem = rng.code("???")
        trade = rng.zipf(self.trades)
        return {
            "name": FirmName(stem, trade if rng.maybe(0.85) else ""),
            "form": rng.zipf(self.forms, 1),
            "address": self.book.new(),
            "phone": rng.code("%#########"),
            "website": slug(stem + rng.one(("", trade))) + rng.one((".com", ".com", ".net", ".org", ".co")),
            "number": rng.code(self.numbers),
            "industry": trade,
        }

    def _rivals(self, firm: Entity) -> list[Entity]:
        rivals = [self.entity() for _ in range(self.rng.randint(1, 4))]
        return [r | {"name": r["name"]._replace(trade=firm["name"].trade), "form": firm["form"]} for r in rivals]

    def _sisters(self, firm: Entity) -> list[Entity]:
        rng, year = self.rng, self.rng.randint(2005, 2022)
        series = rng.one(
            (
                [f"Fund {n}" for n in ROMAN],
                ROMAN,
                [f"No. {n}" for n in range(1, 9)],
                list("123456"),
                [f"{year + n // 2}-{'AB'[n % 2]}" for n in range(6)],
            )
        )
        first = rng.randrange(3)
        names = [firm["name"]._replace(series=label) for label in series[first : first + rng.randint(2, 4)]]
        firm["name"] = names[0]
        return [firm | {"name": name, "number": rng.code(self.numbers)} for name in names[1:]]

    def _tenants(self, firm: Entity) -> list[Entity]:
        return [self.entity() | {"address": firm["address"]} for _ in range(int(self.rng.log_uniform(1, 10)))]

    def _subsidiary(self, firm: Entity) -> list[Entity]:
        name = firm["name"]._replace(trade=self.rng.one(self.trades))
        return [self.entity() | {"name": name}] if firm["name"].trade and name != firm["name"] else []

    def _branches(self, firm: Entity) -> list[Entity]:
        brand = {field: firm[field] for field in ("name", "form", "website", "industry")}
        return [self.entity() | brand for _ in range(self.rng.randint(1, 5))]

    def varied(self, entity: Entity, source: Source) -> Entity:
        if len(self.fields) > 3 and not entity["kin"] and source.slips("moved", 0.5, 0.25):
            field = self.rng.one(("address", "phone"))
            return entity | {field: self.entity()[field]}
        return entity

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        match field:
            case "name":
                return self._write_name(entity, source)
            case "address":
                return self.book.write(entity[field], source, False)
            case "phone":
                return source.phone(entity[field], 1)
            case "website":
                return source.usually("web", ("{}", "www.{}", "https://www.{}/", "http://{}")).format(entity[field])
        return str(entity[field])

    def _write_name(self, firm: Entity, source: Source) -> str:
        rng, (stem, trade, series) = self.rng, firm["name"]
        alone = not firm["kin"]
        if alone and (" " in stem or len(self.fields) > 1) and source.slips("no trade", 0.5, 0.3):
            trade = ""
        name = source.abbreviated(self.words.space.join(filter(None, (stem, trade, series))), SHORT)
        if alone and len(self.fields) > 2 and name.count(" ") > 1 and source.slips("acronym", 0.3, 0.2):
            name = "".join(word[0] for word in name.split() if word[0].isupper()) or name
        if self.words.language == "en" and source.slips("article", 0.4, 0.2):
            name = "The " + name
        if not source.slips("no form", 0.8, 0.6):
            name = (rng.one(firm["form"]) if source.slips("other form", 0.9, 1) else firm["form"][0]).format(name)
        if source.slips("qualifier", 0.3, 0.25):
            name += rng.one((" ({})", " - {}")).format(rng.one((firm["address"].town, "HQ", "old", "Head Office")))
        return name


class Registers(Organisations):
    """A large register of names, so that most share their first words with others, and names to look up in it."""

    english = 0.8
    link_share = 0.85
    master_share = 0.9
    big_clusters_share = 0
    registers = True

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields, self.extras = ["name", *(["industry"] if rng.maybe(0.05) else [])], []
        self.trades += [self.words.phrase(1, 1) for _ in range(rng.randint(8, 30))]
        self.qualifiers = [self.words.phrase(1, 1) for _ in range(rng.randint(3, 15))]
        self.relatives, self.most_namesakes = [(self._namesakes, 1)], rng.one((2, 5, 12, 25))

    def _namesakes(self, firm: Entity) -> list[Entity]:
        """With another trade, or another word in the name."""
        rng, found = self.rng, []
        for _ in range(rng.randrange(self.most_namesakes)):
            stem, trade = firm["name"].stem, rng.one((firm["industry"], rng.one(self.trades), rng.one(self.trades)))
            if trade == firm["industry"] or rng.maybe(0.3):
                stem += rng.one((f" {rng.one(self.qualifiers)}", f" & {self.words.proper()}"))
            found.append(self.entity() | {"name": FirmName(stem, trade), "industry": trade})
        return found


class Ledgers(Organisations):
    """Contracts or gifts. The entity is the party, and the other columns say little or nothing of it."""

    link_share = 0.1
    no_duplicates_share = 0
    big_clusters_share = 0.9

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields = ["name"] if rng.maybe(0.5) else self.fields
        self.fields += rng.some(EVENT, rng.randint(1, 5))
        self.topics = [rng.one((self.words.phrase(1, 1), rng.code("?%#?"))) for _ in range(rng.randint(20, 300))]
        self.habit, self.joint = rng.random(), rng.one(("; ", ", ", "|", " / "))
        self.agencies = [self.words.phrase(1, 3) for _ in range(rng.randint(3, 40))]
        self.personal = rng.one((0, 0, 0.5, 1))
        # Look-alikes are told apart by their names alone, since the columns of a transaction always differ.
        self.relatives = [(self._tenants, rng.rate(0.4)), (self._sisters, 0 if self.personal else rng.rate(0.3))]

    def entity(self) -> Entity:
        party = super().entity() | dict.fromkeys(EVENT)
        party["usual"] = {"topics": self.rng.some(self.topics, 6), "staff": [self.words.person() for _ in range(20)]}
        party["sites"] = [(self.rng.uniform(40, 55), self.rng.uniform(0, 15)) for _ in range(self.rng.randint(1, 4))]
        if self.rng.maybe(self.personal):
            party |= {"name": FirmName(self.words.person(), ""), "form": ["{}"]}
        return party

    def varied(self, entity: Entity, source: Source) -> Entity:
        rng, usual = self.rng, entity["usual"]
        day, counts = rng.day(2012, 2024), [int(rng.log_uniform(1, 10)) for _ in usual]
        topics = {rng.zipf(usual["topics"] if rng.maybe(self.habit) else self.topics) for _ in range(counts[0])}
        staff = {
            rng.one(usual["staff"]) if rng.maybe(self.habit / 2) else self.words.person() for _ in range(counts[1])
        }
        return entity | {
            "topics": self.joint.join(rng.some(sorted(topics), len(topics))),
            "staff": self.joint.join(rng.some(sorted(staff), len(staff))),
            "point": (0, 0) if rng.maybe(source.always("unlocated", (0, 0, 0.4))) else rng.zipf(entity["sites"], 1),
            "year": day.year,
            "date": source.date(day),
            "amount": source.money(round(self.rng.log_uniform(50, 500_000), self.rng.one((2, 0, -1)))),
            "agency": self.rng.zipf(self.agencies),
            "purpose": self.words.phrase(2, 6),
        }

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        if field == "point":
            return {"lat": f"{entity[field][0]:.4f}", "lon": f"{entity[field][1]:.4f}"}
        if field != "name" or entity["kin"]:
            return super().write(field, entity, source)
        words = self._write_name(entity, source).split()
        if source.slips("division", 0.5):
            words.append(self.rng.one((self.rng.zipf(self.trades), entity["address"].town)))
        return " ".join(sorted(words) if source.usually("word order", (0, 0, 0, 1)) else words)


class Affiliations(Domain):
    """Institutions, written with any of their department, town and country."""

    english = 0.9
    link_share = 0.25
    no_duplicates_share = 0.03
    big_clusters_share = 0.85

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields = ["affiliation"]
        self.subjects = SUBJECTS + [self.words.phrase(1, 2) for _ in range(30)]
        self.plant(self._same_town, 0.6)

    def entity(self) -> Entity:
        rng, town = self.rng, self.words.place()
        name = rng.zipf(INSTITUTIONS).format(town if rng.maybe(0.5) else f"{self.words.proper()} {self.words.proper()}")
        return {"affiliation": name, "town": town, "country": rng.zipf(COUNTRIES, 1), "postcode": rng.digits(5)}

    def _same_town(self, entity: Entity) -> list[Entity]:
        return [entity | {"affiliation": self.rng.one(INSTITUTIONS[2:8]).format(entity["town"])}]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        rng, name = self.rng, entity[field]
        if source.slips("acronym", 0.5, 0.2):
            name += f" ({''.join(word[0] for word in name.split() if word[0].isupper())})"
        parts = [name]
        if not source.careful:
            if rng.maybe(source.always("department", (0.1, 0.4, 0.7))):
                unit = rng.one(("Department of {}", "Department of {}", "School of {}", "{} Department", "{} Group"))
                parts.insert(rng.maybe(0.2), unit.format(rng.zipf(self.subjects, 2)))
            tail = (entity["town"], entity["postcode"], rng.one(entity["country"]))
            parts += [part for part, share in zip(tail, (0.55, 0.15, 0.5), strict=True) if rng.maybe(share)]
        return source.abbreviated(source.usually("comma", (", ", ", ", " ")).join(parts), SHORT)
