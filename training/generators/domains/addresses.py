"""Postal addresses, as a domain and as a field of people and organisations."""

from typing import NamedTuple

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source, pairs
from training.generators.vocabulary import Chance, Vocabulary, options

STREETS = {
    "en": options(
        "{} Street|{} Road|{} Avenue|{} Drive|{} Lane|{} Court|{} Boulevard|{} Place|North {} Street|West {} Avenue"
    ),
    "de": options("{}straße|{} Straße|{}weg|{} Platz|{}gasse"),
    "fr": options("Rue {}|Avenue {}|Boulevard {}|Chemin de {}"),
    "es": options("Calle {}|Avenida {}|Plaza {}|Paseo de {}"),
    "pt": options("Rua {}|Avenida {}|Travessa {}"),
    "it": options("Via {}|Viale {}|Piazza {}|Corso {}"),
    "nl": options("{}straat|{}laan|{}weg"),
    "sv": options("{}gatan|{}vägen"),
    "pl": options("ulica {}|aleja {}"),
    "ru": options("улица {}|проспект {}|переулок {}"),
    "uk": options("вулиця {}|проспект {}"),
    "ar": options("شارع {}|طريق {}"),
    "zh": options("{}路|{}街"),
    "ja": options("{}町|{}通"),
    "ko": options("{}로|{}길"),
}
SHORT = pairs(
    "Street>St|Road>Rd|Avenue>Ave|Drive>Dr|Lane>Ln|Court>Ct|Boulevard>Blvd|Place>Pl|North>N|West>W|East>E|Saint>St|"
    "Straße>Str|Platz>Pl|Rue>R|Calle>C|Avenida>Av|Plaza>Pza|Rua>R|Piazza>P.za|ulica>ul|улица>ул|проспект>пр-т|"
    "переулок>пер|вулиця>вул|First>1st|Second>2nd|Third>3rd|Fourth>4th|Fifth>5th|Sixth>6th|Tenth>10th"
)
ORDINALS = options("First|Second|Third|Fourth|Fifth|Sixth|Tenth|21st|22nd|34th|43rd|112th")
UNITS = options("{line} Apt {unit}|{line}, Unit {unit}|{line} #{unit}|Flat {unit}, {line}|{line}, Apartment {unit}")


class Address(NamedTuple):
    house: int
    unit: str
    street: str
    town: str
    postcode: str
    region: str


class AddressBook:
    """One table's streets and towns."""

    def __init__(self, rng: Chance, words: Vocabulary) -> None:
        self.rng, self.words = rng, words
        self.postcodes = rng.one(("#####", "#####", "%###", "??% #??", "%### ??", "###-####"))
        regions = [rng.code("??") if words.latin else words.proper() for _ in range(rng.randint(1, 25))]
        self.towns = {town: (rng.code(self.postcodes), rng.zipf(regions)) for town in words.towns}
        self.streets = [self._street() for _ in range(int(rng.log_uniform(15, 400)))]
        self.highest = rng.one((60, 200, 999, 9999))
        self.flats = rng.one((0, 0, 0.1, 0.3, 0.6))
        self.parsed = False
        self.units = rng.one(("%", "%?", "%0%", "%#"))

    def _street(self) -> str:
        ordinal = self.words.language == "en" and self.rng.maybe(0.1)
        name = self.rng.one(ORDINALS) if ordinal else self.words.proper()
        return self.rng.zipf(STREETS.get(self.words.language, ["{}"])).format(name)

    def new(self) -> Address:
        rng, town = self.rng, self.words.town()
        postcode, region = self.towns[town]
        street = rng.zipf(self.streets, 20)
        postcode = postcode[:-1] + chr(ord("0" if postcode[-1].isdigit() else "A") + len(street) % 10)
        unit = rng.code(self.units) if rng.maybe(self.flats) else ""
        return Address(rng.randint(1, self.highest), unit, street, town, postcode, region)

    def write(self, address: Address, source: Source, telling: bool) -> dict[str, str]:
        street, unit, house = source.abbreviated(address.street, SHORT), address.unit, str(address.house)
        if not telling and source.slips("no unit", 0.4):
            unit = ""
        layout = source.always("address layout", ("whole", "whole", "line", "line", "line and town", "parsed"))
        layout = "parsed" if self.parsed and source.always("parses", (True, True, True, False)) else layout
        town = source.abbreviated(address.town, SHORT)
        area = {"town": town, "postcode": "" if source.slips("no postcode") else address.postcode}
        if source.always("has region", (True, False)):
            area["region"] = address.region
        if layout == "parsed":
            unit = unit and source.usually("unit word", ("", "", "Apt ", "Flat ", "Unit ", "Suite ", "#")) + unit
            if source.always("house apart", (True, False)):
                return {"house number": house, "street": street, "unit": unit} | area
            return {"street": f"{house} {street}", "unit": unit} | area
        line = f"{house} {street}" if self.words.language in ("en", "fr") else f"{street}{self.words.space}{house}"
        if unit and self.words.language == "en":
            form = source.usually("unit", [*UNITS, "{unit}/{line}"])
            line = form.format(line=line, unit=unit)
        elif unit:
            line += source.usually("unit", ("/", "-", ", ")) + unit
        if layout == "whole":
            parts = [line, *area.values()] if self.words.space else [area["postcode"], town, line]
            return {"address": source.usually("comma", (", ", ", ", " ")).join(filter(None, parts))}
        return {"address": line} | (area if layout == "line" else {"town": town})


class Addresses(Domain):
    """Dwellings, among the other flats of their building and their neighbours."""

    link_share = 0.35

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.book = AddressBook(rng, self.words)
        self.fields = ["address"]
        self.book.parsed = rng.maybe(0.4)
        self.plant(self._flats, 0.8)
        self.plant(self._neighbours, 0.7)
        self.plant(self._other_town, 0.4)
        self.plant(self._same_digits, 0.25)

    def entity(self) -> Entity:
        return {"address": self.book.new()}

    def _flats(self, entity: Entity) -> list[Entity]:
        entity["address"] = home = entity["address"]._replace(unit=self.rng.code(self.book.units))
        return [{"address": home._replace(unit=self.rng.code(self.book.units))} for _ in range(self.rng.randint(1, 7))]

    def _neighbours(self, entity: Entity) -> list[Entity]:
        home = entity["address"]
        steps = self.rng.some((1, 2, 4, 6, 10, 20), self.rng.randint(1, 4))
        return [{"address": home._replace(house=home.house + step)} for step in steps]

    def _other_town(self, entity: Entity) -> list[Entity]:
        home, other = entity["address"], self.book.new()
        return [{"address": other._replace(house=home.house, unit=home.unit, street=home.street)}] * (
            other.town != home.town
        )

    def _same_digits(self, entity: Entity) -> list[Entity]:
        home, digits = entity["address"], self.rng.code("%%%")
        return [{"address": home._replace(unit=digits[:cut], house=int(digits[cut:]))} for cut in (1, 2)]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        return self.book.write(entity[field], source, bool(entity["kin"]))
