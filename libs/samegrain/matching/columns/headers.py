"""What a header suggests that its column holds. It is evidence, for the network and for pairing columns."""

import functools
import re

from samegrain.matching.compare.respelling import romanise
from samegrain.matching.normalise import fold_text

# Patterns for a header in folded words. English, German, French, Spanish, Portuguese, Italian, Dutch, and a few more.
_PATTERNS = {
    "given name": r"\b(first|given|fore|christian|f) ?name|^(first|given|fn)$|vorname|prenom|"
    r"^nombres?$|voornaam|imya|^名$",
    "surname": r"\b(last|family|sur|l) ?name|^(last|family|ln)$|nachname|apellido|"
    r"cognome|sobrenome|achternaam|famil|^姓$",
    "name": r"name|title|\bnom\b|nombre|\bnome\b|naam|titel|titre|titulo|label|payee|nazv|氏名|姓名|名称|名前|이름",
    "organisation": r"compan|firm|organi[sz]|employer|business|vendor|supplier|"
    r"empresa|societe|azienda|bedrijf|会社|公司",
    "maker": r"brand|manufactur|author|artist|composer|publisher|marke|marca|autor|auteur",
    "address": r"addr|street|stra(ss|at)|adres|direccion|endereco|indirizzo|calle|\brue\b|house|住所|地址|주소",
    "unit": r"\b(unit|apt|apartment|flat|suite|floor|room)\b",
    "place": r"city|town|state|region|county|country|province|suburb|place|stadt|\bort\b|ville|ciudad|cidade|plaats",
    "postcode": r"zip|post ?(al )?code|postal|\b(plz|cep|cap|cp)\b|郵便|邮编",
    "birth": r"birth|\b[dy]ob\b|\bborn\b|\bgeb|naissance|nacimiento|nasc|rozhd|生年|出生",
    "age": r"\b(age|alter|edad|idade)\b",
    "sex": r"\bsex|gender|geschlecht|geslacht|sesso|性别|性別",
    "name affix": r"suffix|prefix|salutation|generation|anrede|middle|initial",
    "contact": r"mail|phone|\btel|mobil|\bcell|fax|correo|url|web|電話|电话",
    "identifier": r"\b(id|no|nr|num|ref|key|code|sku|ean|upc|gtin|isbn|doi|ssn|vat|tin|ein|mrn|nhs|npi)\b|number|"
    r"reference|model|serial|passport|\btax|registr",
    "coordinate": r"\b(lat|lon|lng|long)\b|latitud|longt?itud|breitengrad|laengengrad",
    "time": r"date|year|month|time|\bday\b|datum|fecha|jahr|annee",
    "amount": r"price|amount|cost|balance|total|value|\bqty\b|quantity|preis|prix|precio|betrag",
    "variant": r"size|colou?r|weight|capacity|volume|edition|version|pages|issue|grosse|farbe|taille|talla",
    "remark": r"note|remark|comment|memo|bemerk|observ",
    "description": r"descri|abstract|summary|beschreib",
    "bookkeeping": r"creat|updat|modif|entered|import|owner|\brep\b|agent|manager|assigned|\bby\b|status|source|batch",
}
ROLES = tuple(_PATTERNS)

# What tells two headers apart. The network's roles leave some of this to the values, and are too broad elsewhere.
_BROAD_ROLES = {"name", "maker", "contact", "identifier", "time", "amount", "variant", "remark", "bookkeeping"}
_TOPICS = {
    "email": r"e ?mail|\bmail\b|correo|courriel",
    "phone": r"phone|\btel|mobil|\bcell|handy|電話|电话",
    "fax": r"fax",
    "tax number": r"\b(tax|tin|ein|vat|ssn|abn|nif|cpf|cnpj|ust)\b|taxid|social sec|steuer|fiscal",
    "system event": r"creat|updat|modif|entered|import|sign ?up|signed|activity|log ?in|\bseen\b|sync|stamp|\bts\b",
}
_FILLERS = {"id", "no", "nr", "num", "number", "code", "name", "date", "value", "at", "by", "of", "on", "last", "ts"}


@functools.lru_cache(1024)
def roles(header: str) -> frozenset[str]:
    return frozenset(role for role, pattern in _PATTERNS.items() if re.search(pattern, _spaced(header)))


@functools.lru_cache(1024)
def topics(header: str) -> frozenset[str]:
    """Two headers that both have topics, and none in common, are unlikely to name the same thing."""
    found = {topic for topic, pattern in _TOPICS.items() if re.search(pattern, _spaced(header))}
    return frozenset(found or roles(header) - _BROAD_ROLES)


@functools.lru_cache(1024)
def telling_words(header: str) -> frozenset[str]:
    return frozenset(_spaced(header).split()) - _FILLERS


def _spaced(header: str) -> str:
    return romanise(fold_text(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|\d+", " ", header[:200])))
