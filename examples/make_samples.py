"""Writes the sample files beside this script, the same on every run. Every company and product is made up.

companies.csv is for `dedupe`; catalogue.csv and offers.csv are for `link`. Each comes with its truth.
"""

import csv
import itertools
import random
import unicodedata
from pathlib import Path

HERE = Path(__file__).parent
COMPANY_ROWS = 1000
PRODUCTS = 400

STEMS = "Alder Amber Bram Brook Cinder Copper Dun Elder Fenn Gale Harrow Ivy Juniper Kestrel Lark Marl Nether Oxen"
STEMS += " Pike Quarry Rook Sable Tarn Umber Vesper Wick Yarrow Zéphyr Möwen Étoile"
ENDINGS = "bank bridge combe croft dale field ford gate haven holt leigh mere moor ridge stead stone wick worth"
TRADES = "Bakery Brewing Ceramics Dental Engineering Freight Furniture Glassworks Logistics Marine Optics Packaging"
TRADES += " Plumbing Printing Roofing Software Textiles Tooling"
FORMS = {"Incorporated": "Inc.", "Limited": "Ltd", "Corporation": "Corp.", "Company": "Co."}
ROADS = {"Street": "St", "Avenue": "Ave", "Road": "Rd", "Boulevard": "Blvd", "Lane": "Ln"}
ROAD_NAMES = "Canal Chapel Church Depot Foundry Harbor Hill Lake Maple Market Mill Orchard Park River Station Union"
CITIES = {"Portland": 503, "Denver": 303, "Austin": 512, "Boston": 617, "Madison": 608, "San José": 408}
CITIES |= {"Omaha": 402, "Tucson": 520, "Raleigh": 919, "Buffalo": 716, "Tacoma": 253, "Dayton": 937}
GOODS = {
    "Cordless Drill": ("12V", "18V", "24V"),
    "Electric Kettle": ("1L", "1.5L", "1.7L"),
    "Desk Lamp": ("5W", "9W", "12W"),
    "Frying Pan": ("20cm", "24cm", "28cm"),
    "Garden Hose": ("15m", "25m", "50m"),
    "Memory Card": ("64GB", "128GB", "256GB"),
    "Office Monitor": ("24in", "27in", "32in"),
    "Travel Backpack": ("20L", "35L", "45L"),
}
COLOURS = ("Black", "White", "Silver", "Red", "Blue", "Green")

chance = random.Random(2026)


def sometimes(share: float) -> bool:
    return chance.random() < share


def mistyped(text: str, share: float) -> str:
    """With a letter dropped, doubled or swapped with the next."""
    if not sometimes(share):
        return text
    at = chance.choice([at for at in range(1, len(text) - 1) if text[at].isalpha()])
    before, letter, following, after = text[:at], text[at], text[at + 1], text[at + 2 :]
    return before + chance.choice([following, letter * 2 + following, following + letter]) + after


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def coined() -> str:
    return chance.choice(STEMS.split()) + chance.choice(ENDINGS.split())


def company_rows(word: str, trade: str, count: int) -> list[list[str]]:
    """One company, as `count` different people keyed it in."""
    form, road, city = chance.choice([*FORMS]), chance.choice([*ROADS]), chance.choice([*CITIES])
    address = f"{chance.randint(1, 980)} {chance.choice(ROAD_NAMES.split())}"
    postcode, line = f"{CITIES[city] * 7 % 1000:03}{chance.randint(1, 40):02}", chance.randint(100, 199)
    website = unaccented(f"{word}{trade}.example").lower()
    rows = []
    for _ in range(count):
        name = mistyped(f"{word} {trade}", 0.25) + chance.choice([f" {form}", f" {FORMS[form]}", ""])
        street = f"{mistyped(address, 0.1)} {chance.choice([road, ROADS[road]])}"
        phone = chance.choice(["({}) 555-0{}", "{}-555-0{}", "+1 {} 555 0{}"]).format(CITIES[city], line)
        details = [street, mistyped(city, 0.05), postcode, phone, chance.choice(["", "www."]) + website]
        missing = (0.12, 0.05, 0.2, 0.3, 0.5)
        row = [name, *("" if sometimes(share) else value for value, share in zip(details, missing, strict=True))]
        rows.append([unaccented(value).upper() for value in row] if sometimes(0.12) else row)
    return rows


def write_companies() -> None:
    records: list[tuple[int, list[str]]] = []
    names = set()
    while len(records) < COMPANY_ROWS:
        if (name := (coined(), chance.choice(TRADES.split()))) not in names:
            names.add(name)
            [count] = chance.choices([1, 2, 3, 4, 5, 7], [56, 24, 11, 5, 3, 1])
            records += [(len(names), row) for row in company_rows(*name, count)]
    records = chance.sample(records[:COMPANY_ROWS], COMPANY_ROWS)
    header = ["id", "name", "street", "city", "postcode", "phone", "website"]
    write("companies.csv", header, [[f"c{at:04}", *row] for at, (_, row) in enumerate(records, 1)])
    write("companies.truth.csv", ["id", "entity"], [[f"c{at:04}", e] for at, (e, _) in enumerate(records, 1)])


def write_products() -> None:
    """Two of a brand's products may differ in size alone. Some are in only one file."""
    brands = sorted({unaccented(coined()) for _ in range(24)})
    lines = chance.sample(list(itertools.product(brands, GOODS)), PRODUCTS * 2 // 5)
    products = chance.sample([(brand, good, size) for brand, good in lines for size in GOODS[good]], PRODUCTS)
    catalogue, offers = [], []
    for entity, (brand, good, size) in enumerate(products, 1):
        letters, number = brand[0] + good[0] + chance.choice("KMTX"), chance.randint(100, 990)
        colour, price = chance.choice(COLOURS), chance.randint(9, 240)
        if sometimes(0.9):
            catalogue.append((entity, [brand, f"{good} {size}, {colour}", f"{letters}-{number}", f"{price}.99"]))
        if sometimes(0.75):
            model = chance.choice([f"{letters}{number}", f"{letters}-{number}", f"{letters} {number}", ""])
            words = [brand, *chance.sample([mistyped(good, 0.2), model], 2), size, colour * sometimes(0.6)]
            title = " ".join(filter(None, words))
            offers.append(
                (entity, [title.upper() if sometimes(0.3) else title, f"{price * chance.uniform(0.9, 1.1):.2f}"])
            )
    chance.shuffle(offers)
    truth = []
    for name, side, header, records in (
        ("catalogue", "left", ["id", "brand", "product", "model", "price"], catalogue),
        ("offers", "right", ["id", "title", "cost"], offers),
    ):
        write(f"{name}.csv", header, [[at, *row] for at, (_, row) in enumerate(records, 1)])
        truth += [[side, at, entity] for at, (entity, _) in enumerate(records, 1)]
    write("products.truth.csv", ["source", "id", "entity"], truth)


def write(name: str, header: list[str], rows: list[list]) -> None:
    with (HERE / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    write_companies()
    write_products()
