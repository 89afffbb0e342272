"""Tables in which a small difference is what tells two things apart."""

from datetime import date

from training.generators.labelled import Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import Chance, options

from .people import People


class Families(People):
    """Full records of people, a few of whom share nearly everything with another."""

    english = 0.75
    big_clusters_share = 0.03
    registers = True

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        shares = {"address": 0.85, "phone": 0.8, "email": 0.55, "born": 0.5, "sex": 0.4, "number": 0.35}
        self.fields, self.extras = ["name", *(field for field, share in shares.items() if rng.maybe(share))], []
        self.fields += [] if self.has("address", "phone") else ["address"]
        self.shared_mail = rng.one((0.3, 1, 1))
        self.fillers = {
            "born": date(rng.one((1900, 1901, 1970)), 1, 1),
            "phone": rng.one("09") * 10,
            "email": rng.one(options("none@none.com|no@email.com|noemail@example.com|unknown@unknown.org|na@na.na")),
            "number": rng.one("09") * 9,
            "address": "",
        }
        plants = [self._household, self._twin, self._twin, self._son]
        plants += [self._wife_by_his_name] * self.has("sex") + [self._namesake] * self.has("born")
        self.relatives = [(relatives, rng.rate(0.55, 0.01, 0.12)) for relatives in (*plants, self._unidentified)]
        if rng.maybe(0.35):  # a register, which lists whole households
            self.relatives.insert(0, (self._whole_household, 1.0))
            self.household_size, self.invented_names = rng.one((1, 2, 2, 4)), rng.maybe(0.5)
            self.given_names = [rng.invented() for _ in range(int(rng.log_uniform(40, 400)))]

    def _whole_household(self, person: Entity) -> list[Entity]:
        home = self._home(person, 0.9, self.shared_mail / 2)
        others = [self._person(family=person["name"].family, **home) for _ in range(self.household_size)]
        for member in (person, *others) if self.invented_names else ():
            member["name"] = member["name"]._replace(given=self.rng.one(self.given_names))
        return self._unlike(person, others)

    def _unidentified(self, person: Entity) -> list[Entity]:
        """Strangers with one given name, of whom nothing else but a surname is known."""
        person.update(self.fillers, namesake=True)
        return [self._person(person["sex"], person["name"].given, namesake=True, **self.fillers)]


class Identifiers(Domain):
    """Addresses, account names or codes, of which two that differ in one character are two."""

    link_share = 0.2

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.fields = [rng.one(("email", "email", "sku", "number"))]
        self.stem = rng.one(("", "", "user", rng.invented().lower(), rng.code("???-")))
        self.pattern = rng.one(("?", "??", "%", "%#", "%###", "%####?", "??-%##", "%#######"))
        self.host = f"@{rng.invented().lower()}.{rng.one(('com', 'org', 'de'))}" * (self.fields == ["email"])
        self.taken: set[str] = set()

    def entity(self) -> Entity:
        value = self.stem + self.rng.code(self.pattern)
        while value in self.taken:
            value += self.rng.code(self.rng.one("#?"))
        self.taken.add(value)
        return {self.fields[0]: value + self.host}

    def write(self, field: str, entity: Entity, source: Source) -> str:
        source.careful = True  # a typing error would make it another's
        value = str(entity[field]).lower()
        return self.rng.one((value, value, value.upper(), value if self.host else value.replace("-", " ")))
