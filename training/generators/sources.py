"""How one source writes its records: habits, formats, errors and headers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypeVar

from anyascii import anyascii

from .vocabulary import Chance, options

T = TypeVar("T")

KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm йцукенгшщзх фывапролджэ ячсмитьбю"
CONFUSIONS = {
    "ocr": [
        pair.split(">")
        for pair in ["m>rn", "rn>m", "l>1", "i>l", "o>0", "e>c", "h>b", "u>v", "s>5", "d>cl", "t>f", "g>q", "n>u"]
    ],
    "sound": [
        pair.split(">")
        for pair in [
            "ph>f",
            "f>ph",
            "c>k",
            "k>c",
            "ck>k",
            "y>i",
            "i>y",
            "ie>y",
            "s>z",
            "z>s",
            "ll>l",
            "tt>t",
            "nn>n",
            "ee>ea",
            "ou>o",
            "th>t",
            "v>w",
            "ei>ie",
            "a>e",
        ]
    ],
    "romanised": [
        pair.split(">")
        for pair in options("u>ou|o>u|u>o|e>i|i>ee|a>aa|k>q|h>kh|g>gh|j>dj|y>j|sh>ch|m>mm|s>ss|d>dh|ov>off|w>v|e>a")
    ],
}
ROMANISATIONS = [
    {},
    str.maketrans({"й": "j", "я": "ja", "ю": "ju", "х": "h", "ц": "c", "ü": "ue", "ö": "oe", "ä": "ae", "β": "b"}),
    str.maketrans({"й": "i", "я": "ia", "ю": "iu", "ы": "y", "ь": "", "å": "aa", "ø": "oe", "η": "e", "و": "ou"}),
    str.maketrans({"в": "w", "ш": "sch", "ч": "tsch", "й": "y", "ь": "", "φ": "ph", "χ": "ch", "ي": "i", "ا": "a"}),
]
DATES = options("%Y-%m-%d|%Y-%m-%d|%Y-%m-%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%Y%m%d|%d %b %Y|%B %d, %Y|%d-%b-%y|%Y/%m/%d")
PHONES = options("{a}{b}{c}|{a}-{b}-{c}|({a}) {b}-{c}|+{n} {a} {b} {c}|+{n}{a}{b}{c}|0{a} {b}{c}|{a}.{b}.{c}")
PLACEHOLDERS = {
    "phone": options("000-000-0000|0000000000|999-999-9999|1234567890|555-555-5555|none|0"),
    "email": options("noemail@example.com|none@none.com|no@email.com|unknown@unknown.org|x@x.com|none"),
    "born": options("1900-01-01|01/01/1900|1970-01-01|9999-12-31|0000-00-00"),
    "number": options("999999999|000000000|000-00-0000|123456789|PENDING"),
    "address": options("Unknown|No fixed address|General Delivery|TBD|x|same"),
}
MEASURED = ("lat", "lon", "location", "price", "amount")  # copied by machines, and so never mistyped
UNKNOWN = options("N/A|n/a|none|unknown|-|?|x|TBD|NULL|not given")
HEADERS = {
    line.split("|")[0]: options(line)
    for line in """name|full name|label|Name|nom|nombre|naam|наименование|名称
given|first name|forename|Vorname|prénom|nombre|voornaam|имя|名
family|last name|surname|Nachname|nom de famille|apellido|achternaam|фамилия|姓
born|date of birth|dob|Geburtsdatum|date de naissance|fecha de nacimiento|geboortedatum|дата рождения|生年月日
sex|gender|sex|Geschlecht|sexe|sexo|geslacht|пол|性別
email|email address|e-mail|E-Mail|courriel|correo|e-mail|почта|メール
phone|phone number|tel|Telefon|téléphone|teléfono|telefoon|телефон|電話番号
address|street address|addr|Anschrift|adresse|dirección|adres|адрес|住所
street|street name|road|Straße|rue|calle|straat|улица|町名
town|city|locality|Ort|ville|ciudad|plaats|город|市区町村
postcode|zip|postal code|PLZ|code postal|código postal|postcode|индекс|郵便番号
region|state|province|Land|région|provincia|provincie|регион|都道府県
company|employer|organisation|Firma|société|empresa|bedrijf|компания|会社名
number|ref no|registration number|Nummer|numéro|número|nummer|номер|番号
title|name|title|Titel|titre|título|titel|название|題名
price|list price|cost|Preis|prix|precio|prijs|цена|価格
amount|total|value|Betrag|montant|importe|bedrag|сумма|金額
brand|manufacturer|make|Marke|marque|marca|merk|бренд|メーカー
authors|author|creators|Autoren|auteurs|autores|auteurs|авторы|著者
venue|journal|source|Zeitschrift|revue|revista|tijdschrift|журнал|雑誌
year|yr|year|Jahr|année|año|jaar|год|年
date|posted|when|Datum|date|fecha|datum|дата|日付
lat|latitude|y|Breite|latitude|latitud|breedte|широта|緯度
lon|longitude|x|Länge|longitude|longitud|lengte|долгота|経度""".splitlines()
}


def slug(text: str) -> str:
    """Lower-case ASCII letters and digits, as in an email address."""
    return re.sub(r"[^a-z0-9]", "", anyascii(text).lower())


def pairs(text: str) -> dict[str, str]:
    """Read `long>short|long>short`."""
    return dict(pair.split(">") for pair in options(text))


class Source:
    """A source's habits. Each is drawn when first asked for, and then kept."""

    def __init__(self, rng: Chance, fields: list[str], noise: float) -> None:
        self.rng = rng
        self.fields = fields
        self.noise = noise
        self.careful = False  # whether the row being written is free of errors
        self.inconsistency = rng.rate(0.65, 0.03, 0.9)
        self.missing = rng.rate(0.7, 0.01, 0.35)
        self.placeholders = rng.rate(0.2, 0.03, 0.4)
        self._habits: dict[str, Any] = {}
        self._rates: dict[str, float] = {}

    def always(self, habit: str, choices: Sequence[T]) -> T:
        """The same choice for every row."""
        if habit not in self._habits:
            self._habits[habit] = self.rng.one(choices)
        choice: T = self._habits[habit]
        return choice

    def usually(self, habit: str, choices: Sequence[T]) -> T:
        """The source's own choice, from which some rows stray."""
        if not self.careful and self.rng.random() < self.inconsistency:
            return self.rng.one(choices)
        return self.always(habit, choices)

    def slips(self, error: str, presence: float = 0.6, high: float = 0.4) -> bool:
        """Whether this row has an error that a share `presence` of sources make."""
        if error not in self._rates:
            self._rates[error] = self.rng.rate(presence, high / 8, high) * self.noise
        return not self.careful and self.rng.random() < self._rates[error]

    def date(self, day: date) -> str:
        # Only a source that is careless mixes formats, since day-first and month-first dates then clash.
        layout = self.rng.one(DATES) if self.slips("date format", 0.3, 0.6) else self.always("date", DATES)
        return day.strftime(layout)

    def phone(self, number: str, country: int) -> str:
        return self.usually("phone", PHONES).format(n=country, a=number[:3], b=number[3:6], c=number[6:])

    def money(self, amount: float) -> str:
        text = self.usually("money", ("{:.2f}", "{:.2f}", "${:,.2f}", "{:g}", "{:.2f} EUR")).format(amount)
        return text.replace(".", ",") if "EUR" in text else text

    def romanised(self, text: str) -> str:
        return anyascii(text.lower().translate(self.usually("romanisation", ROMANISATIONS))).title()

    def abbreviated(self, text: str, short: Mapping[str, str]) -> str:
        share = self.usually("abbreviations", (0, 0, 0.6, 1))
        if not share:
            return text
        dot = self.usually("dot", ("", "", "."))
        words = text.split()
        return " ".join(
            short[w] + dot * short[w].isalpha() if w in short and self.rng.maybe(share) else w for w in words
        )

    def reworded(self, words: list[str]) -> list[str]:
        """Drop or move a word of a long text."""
        words = list(words)
        if len(words) > 4 and self.slips("drop word"):
            del words[self.rng.randrange(len(words))]
        if len(words) > 2 and self.slips("move word", 0.4):
            words.insert(self.rng.randrange(len(words)), words.pop())
        return words

    def typo(self, text: str, gentle: bool) -> str:
        """One error. A gentle one spares digits and short words, which may be all that tells relatives apart."""
        rng = self.rng
        spans = [m.span() for m in re.finditer(r"[^\W\d_]{6,}" if gentle else r"\w{3,}", text)]
        if not spans:
            return text
        start, end = rng.one(spans)
        at = rng.randrange(start + (gentle or rng.maybe(0.85)), end)
        char = text[at]
        kind = self.usually("typo", ("keys", "keys", "ocr", "sound"))
        if kind in CONFUSIONS and rng.maybe(0.7):
            fits = [pair for pair in CONFUSIONS[kind] if pair[0] in text[start:end]]
            if fits:
                old, new = rng.one(fits)
                return text[:start] + text[start:].replace(old, new, 1)
        if at > start and rng.maybe(0.25):
            return text[: at - 1] + char + text[at - 1] + text[at + 1 :]
        if char.isdigit():
            return text[:at] + (rng.digits(1) if rng.maybe(0.9) else "") + text[at + 1 :]
        key = KEYBOARD.find(char)
        near = KEYBOARD[(key + rng.one((-1, 1))) % len(KEYBOARD)] if key >= 0 else text[rng.randrange(start, end)]
        return text[:at] + rng.one(("", "", near, near, char + near, char * 2)) + text[at + 1 :]

    def spoiled(self, column: str, text: str, gentle: bool) -> str:
        """The cell after typing errors and the source's way with case and punctuation."""
        if column not in MEASURED and self.slips("typos in " + column, 0.75, 0.45 if text[0].isalpha() else 0.15):
            text = self.typo(text, gentle)
            if len(text) > 8 and self.slips("second typo", 0.5, 0.6):
                text = self.typo(text, gentle)
        if not gentle and len(text) > 24 and self.slips("cut short", 0.15, 0.2):
            text = text[: self.rng.randint(len(text) * 2 // 3, len(text))]
        if not text.isascii() and self.slips("accents", 0.5, 0.8):
            bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
            text = unicodedata.normalize("NFC", bare)
        if " " in text and self.slips("spacing", 0.3, 0.15):
            text = self.rng.one((text.replace(" ", "  ", 1), text + " ", re.sub(r"[.,'] ", " ", text)))
        return text

    def blank(self, field: str) -> str | None:
        """What stands for the field if this row lacks it, or None if the row has it."""
        if self.placeholders and self.rng.maybe(self.placeholders * self.always("fills " + field, (0, 1, 1))):
            return self.usually("placeholder " + field, PLACEHOLDERS.get(field, UNKNOWN))
        if self.rng.maybe(self.missing * self.always("lacks " + field, (0, 0.3, 1, 1, 2))):
            return ""
        return None

    def headers(self, columns: list[str]) -> list[str]:
        language = self.rng.one((0, 0, 1, 1, 1, 2, 2, 2, 3, 4, 5, 6, 7, 8))
        style = self.rng.one((str, str.title, str.upper, str.lower))
        joint = self.rng.one((" ", "_", "_", ""))
        if self.rng.maybe(0.08):
            prefix = self.rng.one(("col", "field_", "V", "c"))
            return [f"{prefix}{at + 1}" for at in range(len(columns))]
        names: list[str] = []
        for column in columns:
            name = style(HEADERS[column][language] if column in HEADERS else column).replace(" ", joint)
            names.append(f"{name}{len(names)}" if name.lower() in map(str.lower, names) else name)
        return names
