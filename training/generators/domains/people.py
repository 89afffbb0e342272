"""People, among their households, twins, parents, colleagues and namesakes."""

from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from nicknames import NickNamer

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source, slug
from training.generators.vocabulary import Chance, faker_list, options

from .addresses import AddressBook

MAIL_HOSTS = options("gmail.com|yahoo.com|hotmail.com|outlook.com|icloud.com|aol.com|gmx.de|mail.ru|proton.me|qq.com")
MAILBOXES = options("{g}.{f}|{g}{f}|{i}{f}|{g}_{f}|{f}.{g}|{i}.{f}|{g}{f}{n}|{g}.{f}{n}|{f}{n}|{g}{n}|{w}{n}")
NAME_ORDERS = options(
    "{t} {g} {m} {f} {s}|{t} {g} {m} {f} {s}|{t} {g} {m} {f} {s}|{f}, {t} {g} {m} {s}|{f} {g} {m} {s}"
)
SEXES = [{"M": male, "F": female} for male, female in ("MF", "MF", ("male", "female"), ("Male", "Female"), "12", "mw")]
WALK_INS = [("Walk-in", "Customer"), ("Cash", "Sale"), ("Guest", "Guest"), ("Test", "User"), ("Anonymous", "Donor")]
OPTIONAL = {
    "born": 0.55, "sex": 0.4, "number": 0.25, "email": 0.55, "phone": 0.55, "address": 0.6, "company": 0.2, "job": 0.12,
    "mobile": 0.1,
}  # fmt: skip
# Relatives whose names are all but the same keep their given names and their sex.
CLOSE: Entity = {"close": True, "telling": {"sex"}}
SPARSE = [[], ["email"], ["email"], ["born", "town"], ["born", "sex", "town"], ["phone"], ["address"], ["company"]]


class Name(NamedTuple):
    given: str
    family: str
    suffix: str = ""


@cache
def _nicknamer() -> NickNamer:
    return NickNamer()


@cache
def _nicknames(given: str) -> list[str]:
    return sorted(name.title() for name in _nicknamer().nicknames_of(given))


class People(Domain):
    """Contacts, patients, customers or voters."""

    english = 0.55
    big_clusters_share = 0.12
    stacked_share = 0.25

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.book = AddressBook(rng, self.words)
        self.choose_fields(["name"], OPTIONAL)
        if rng.maybe(0.2) or len(self.fields) == 1:
            self.fields, self.extras = ["name", *rng.one(SPARSE)], []
        elif not self.has("address") and rng.maybe(0.4):
            self.fields.append("town")
            self.extras.remove("address")
        self.country = 1 if self.words.locale == "en_US" else rng.one((7, 31, 33, 34, 44, 49, 61, 81))
        self.area_codes = [rng.code("%##") for _ in range(int(rng.log_uniform(1, 60)))]
        self.numbers = rng.one(("#########", "###-##-####", "??######?", "MRN#######", "%#####", "### ### ####"))
        self.next_number = rng.randint(10_000, 9_000_000) if rng.maybe(0.25) else 0
        self.years = rng.one(((1930, 2005), (1930, 2020), (1955, 2000), (2005, 2016)))
        self.middles = rng.one((0, 0, 0.3, 0.9)) if self.words.space else 0
        self.double_names = rng.one((0, 0.03, 0.8 if self.words.language in ("es", "pt") else 0.1))
        self.mailboxes = rng.some(MAILBOXES, rng.one((1, 3, 11, 11)))
        self.hosts = rng.some(MAIL_HOSTS, rng.randint(1, 10))
        self.work_mail = rng.one((0, 0.3, 1)) if self.has("company") else rng.one((0, 0, 0.3))
        self.companies = [self._company() for _ in range(int(rng.log_uniform(10, 300)))]
        self.jobs = rng.some(faker_list("job", self.words.locale, "jobs") or faker_list("job", "en_US", "jobs"), 80)
        self.same_initials, self.shared_mail = rng.one((0, 0.2, 0.8)), rng.one((0.1, 0.3, 0.9))
        self.plant(self._household, 0.6)
        self.plant(self._twin, 0.3)
        self.plant(self._son, 0.3)
        self.plant(self._colleagues, 0.7 if self.has("company") else 0.15)
        self.plant(self._residents, 0.2)
        if self.has("sex"):
            self.plant(self._wife_by_his_name, 0.2)
        if self.has("born") or (self.has("email", "number") and self.has("phone", "address")):
            self.plant(self._namesake, 0.45)
        if rng.maybe(0.08):
            self.walk_in = dict.fromkeys(self.entity(), "") | {"name": Name(*rng.one(WALK_INS))}
            self.walk_in |= {"kin": [], "telling": {"name"}, "phone": rng.one(("", "0000000000"))}

    def _company(self) -> str:
        return f"{self.words.proper()} {self.rng.one(('Ltd', 'Group', 'Inc', 'Systems', '& Co', 'Health', ''))}".strip()

    def _email(self, name: Name, company: str = "") -> str:
        given, rng = slug(name.given), self.rng
        word = rng.invented().lower()
        box = rng.one(self.mailboxes).format(g=given, f=slug(name.family), i=given[:1], n=rng.randint(1, 99), w=word)
        return f"{box}@{slug(company)}.com" if company else f"{box}@{rng.zipf(self.hosts, 1)}"

    def _phone(self) -> str:
        return self.rng.zipf(self.area_codes) + self.rng.digits(7)

    def _number(self) -> str:
        if not self.next_number:
            return self.rng.code(self.numbers)
        self.next_number += self.rng.one((1, 1, 2, 17, 130))
        return str(self.next_number)

    def _person(self, sex: str = "", given: str = "", family: str = "", **shared: object) -> Entity:
        rng, words = self.rng, self.words
        sex = sex or rng.one("MF")
        if not family:
            family = words.family()
            if words.latin and rng.maybe(self.double_names):
                family += ("-" if self.double_names < 0.5 else " ") + words.family()
        name, company, address = Name(given or words.given(sex), family), rng.zipf(self.companies, 20), self.book.new()
        return {
            "name": name,
            "middle": words.given(sex) if rng.maybe(self.middles) else "",
            "sex": sex,
            "born": rng.day(*self.years),
            "number": self._number(),
            "email": self._email(name, company if rng.maybe(self.work_mail) else ""),
            "phone": self._phone(),
            "mobile": self._phone(),
            "address": address,
            "town": address.town,
            "company": company,
            "job": rng.zipf(self.jobs),
        } | shared

    def entity(self) -> Entity:
        return self._person()

    def _home(self, person: Entity, phone: float, email: float = 0) -> Entity:
        """What someone who lives with the person shares."""
        shares = {"address": 1, "town": 1, "phone": phone, "email": email}
        return {field: person[field] for field, share in shares.items() if self.rng.maybe(share)}

    def _unlike(self, person: Entity, others: list[Entity]) -> list[Entity]:
        """Those whose given name could not be a form of an earlier one's."""
        kept = [person]
        for other in others:
            if all(other["name"].given[:3] != earlier["name"].given[:3] for earlier in kept):
                kept.append(other)
        return kept[1:]

    def _household(self, person: Entity) -> list[Entity]:
        family, born = person["name"].family, person["born"] + timedelta(self.rng.randint(-2500, 2500))
        other_sex = "F" if person["sex"] == "M" else "M"
        spouse = self._person(
            other_sex,
            "",
            family if self.rng.maybe(0.85) else "",
            born=born,
            **self._home(person, 0.8, self.shared_mail),
        )
        if self.rng.maybe(self.same_initials):
            names = (self.words.given(other_sex) for _ in range(40))
            given = next((name for name in names if name[0] == person["name"].given[0]), spouse["name"].given)
            spouse["name"] = spouse["name"]._replace(given=given)
        children = [
            self._person("", "", family, **self._home(person, 0.5, 0.1)) for _ in range(self.rng.one((0, 0, 1, 3)))
        ]
        return self._unlike(person, [spouse, *children])

    def _twin(self, person: Entity) -> list[Entity]:
        name, shared = person["name"], self._home(person, 0.7, 0.1) | {"born": person["born"]}
        if person["sex"] == "M" and self.words.latin and self.has("sex") and self.has("number", "email"):
            given = name.given.rstrip("aeioy") + self.rng.one(("a", "a", "ina", "ie", "elle"))
            person.update(CLOSE)
            return [self._person("F", given, name.family, **CLOSE, **self._home(person, 0.7), born=person["born"])]
        return self._unlike(person, [self._person("", "", name.family, **shared)])

    def _son(self, father: Entity) -> list[Entity]:
        if father["sex"] != "M":
            return []
        name, born = father["name"], father["born"] + timedelta(self.rng.randint(7000, 14000))
        if born.year > 2022:
            born = father["born"] - (born - father["born"])
        son = self._person("M", name.given, name.family, born=born, **self._home(father, 0.3 * self.has("born")))
        if self.words.latin and (not self.has("born") or self.rng.maybe(0.6)):
            older, younger = self.rng.one(
                (("Sr", "Jr"), ("Sr", "Jr"), ("II", "III"), ("Jr", "III"), ("" if self.has("born") else "Sr", "Jr"))
            )
            father["name"], son["name"] = name._replace(suffix=older), name._replace(suffix=younger)
            father["telling"] = son["telling"] = {"born"}
            return [son]
        return [son] if self.has("born") else []

    def _wife_by_his_name(self, husband: Entity) -> list[Entity]:
        if husband["sex"] != "M":
            return []
        name, born = husband["name"], husband["born"] + timedelta(self.rng.randint(400, 3500))
        husband.update(CLOSE)
        return [self._person("F", name.given, name.family, born=born, **CLOSE, **self._home(husband, 0.8))]

    def _colleagues(self, person: Entity) -> list[Entity]:
        company = person["company"] = self._company()
        office = self._home(person, 0.75)
        staff = [self._person(company=company, **office) for _ in range(int(self.rng.log_uniform(1, 12)))]
        for member in (person, *staff):
            member["email"] = self._email(member["name"], company)
        return staff

    def _residents(self, person: Entity) -> list[Entity]:
        home = self._home(person, 0.8, 0.15)
        givens = [person["name"].given if self.rng.maybe(0.25) else "" for _ in range(int(self.rng.log_uniform(3, 30)))]
        return [self._person(person["sex"] if given else "", given, **home) for given in givens]

    def _namesake(self, person: Entity) -> list[Entity]:
        other = self._person(person["sex"], person["name"].given, person["name"].family)
        if self.has("born") and abs(other["born"].year - person["born"].year) < 3:
            return []
        if other["email"] == person["email"]:
            other["email"] = other["email"].replace("@", self.rng.code("%#@"))
        if self.rng.maybe(0.6):
            home = person["address"]
            other["address"] = other["address"]._replace(town=home.town, postcode=home.postcode, region=home.region)
            other["town"] = home.town
        person["namesake"] = other["namesake"] = True
        return [other]

    def varied(self, entity: Entity, source: Source) -> Entity:
        """Life changes, as many as leave enough to know the person by."""
        evidence = sum(self.has(field) for field in ("born", "number", "email", "phone", "address"))
        if evidence < 2 or entity.get("namesake") or not entity["sex"]:
            return entity
        changes: Entity = {}
        name = entity["name"]
        if source.slips("moved", 0.6, 0.35):
            changes["address"] = self.book.new()
        if source.slips("new phone", 0.6, 0.35):
            changes["phone"] = self._phone()
        if source.slips("new email", 0.6, 0.35):
            changes["email"] = self._email(name)
        if entity["sex"] == "F" and not entity["kin"] and source.slips("married", 0.45, 0.25):
            changes["name"] = name._replace(family=self.rng.one(("", "", name.family + "-")) + self.words.family())
        changes = dict(self.rng.some([item for item in changes.items() if self.has(item[0])], evidence // 2))
        if source.slips("new job"):
            changes["job"] = self.rng.zipf(self.jobs)
        if self.has("mobile") and self.has("phone") and source.slips("other line", 0.8, 0.6):
            changes |= {"phone": entity["mobile"], "mobile": self.rng.one((entity["phone"], entity["mobile"], ""))}
        return entity | changes

    def vague(self, entity: Entity, relative: Entity) -> Entity | None:
        name, other = entity["name"], relative["name"]
        if name.family != other.family or not self.has("address", "phone"):
            return None
        given = name.given if name.given == other.given else name.given[0] * (name.given[0] == other.given[0])
        own = {field: "" for field in self.fields if entity[field] != relative[field]}
        return entity | own | {"name": Name(given, name.family), "middle": "", "close": True}

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        value = entity[field]
        match field:
            case "name":
                return self._write_name(entity, source)
            case "born":
                return self._write_birth(value, source, "born" in entity["telling"])
            case "address":
                cells = self.book.write(value or self.book.new(), source, False)
                return cells if value else dict.fromkeys(cells, "")
            case "sex" if value:
                return source.always("sex", SEXES)[value]
            case "phone" | "mobile" if value:
                return source.phone(value, self.country)
            case "number" if source.slips("bare number", 0.3):
                return slug(value).upper()
            case "email" if value:
                box, host = value.split("@")
                if host == "gmail.com" and source.slips("gmail dots", 0.4, 0.8):
                    box = box.replace(".", "") if "." in box else f"{box[:2]}.{box[2:]}"
                if source.slips("mail tag", 0.25, 0.2):
                    box += "+" + self.rng.one(("shop", "news", "work", "1", "promo"))
                return f"{box}@{host}"
        return str(value)

    def _write_birth(self, born: date | str, source: Source, telling: bool) -> Cells:
        layout = source.always("birth layout", ("date",) * 9 + ("parts", "year", "age"))
        if isinstance(born, str):
            columns = {"date": ["born"], "parts": ["birth year", "birth month", "birth day"], "year": ["birth year"]}
            return dict.fromkeys(columns.get(layout, ["age"]), "")
        if born.day <= 12 and source.slips("day and month", 0.4, 0.3):
            born = date(born.year, born.day, born.month)
        if not telling and source.slips("rough birth", 0.25, 0.12):
            born = self.rng.one((date(born.year, 1, 1), born + timedelta(self.rng.one((-365, -1, 1, 365)))))
        if layout == "parts":
            return {"birth year": str(born.year), "birth month": str(born.month), "birth day": str(born.day)}
        if layout == "age":
            return {"age": str(2026 - born.year + source.slips("aged"))}
        return {"birth year": str(born.year)} if layout == "year" else source.date(born)

    def _write_name(self, entity: Entity, source: Source) -> Cells:
        rng, (given, family, suffix) = self.rng, entity["name"]
        others = [other["name"].given for other in entity["kin"] if other["name"].given != given]
        corroborated = len(self.fields) > 1
        if not entity.get("close"):
            if source.slips("nickname", 0.6, 0.5) and (nicknames := _nicknames(given)):
                given = nickname if (nickname := rng.one(nicknames)) not in others else given
            elif (
                corroborated
                and self.words.space
                and source.slips("initial", 0.45, 0.25)
                and all(other[0] != given[0] for other in others)
            ):
                given = given[0] + rng.one(("", "."))
        if source.slips("half a surname", 0.5):
            family = rng.one((family.replace("-", " "), family.replace("-", " ").split()[0]))
        middle = entity["middle"][: source.usually("middle", (0, 1, 1, 99))]
        if suffix:
            suffix = "" if self.has("born") and source.slips("no suffix") else suffix + source.usually("dot", ("", "."))
        title = ""
        if self.words.language == "en" and entity["sex"] and source.usually("title", (0, 0, 0, 0, 0, 1)):
            title = "Mr" if entity["sex"] == "M" else rng.one(("Mrs", "Mrs", "Ms"))
        spaced = bool(self.words.space)
        if not self.words.latin and corroborated and source.usually("script", (0, 0, 1)):
            given, middle, family = (source.romanised(part) for part in (given, middle, family))
            spaced = True
        if source.slips("swapped names", 0.35, 0.2):
            given, family = family, given
        layout = source.always("name layout", ("whole", "whole", "two", "two", "parts"))
        if layout == "whole":
            order = source.usually("name order", NAME_ORDERS) if spaced else rng.one(("{f}{g}", "{f}{g}", "{f} {g}"))
            return " ".join(order.format(t=title, g=given, m=middle, f=family, s=suffix).split())
        if layout == "two":
            return {"given": f"{given} {middle}".strip(), "family": f"{family} {suffix}".strip()}
        cells = {"given": given, "middle name": middle, "family": family, "salutation": title, "suffix": suffix}
        if not self.middles:
            del cells["middle name"]
        return cells
