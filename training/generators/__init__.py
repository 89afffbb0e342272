"""Generated tables with known duplicates, to train the matcher on."""

from .addresses import Addresses
from .groups import Media, Payments
from .labelled import Domain, Labelled, assemble
from .organisations import Affiliations, Ledgers, Organisations
from .people import People
from .places import Places
from .products import Catalogue, Products
from .publications import Publications
from .relatives import Families, Identifiers
from .surveys import Surveys
from .titles import Terms, Titles
from .vocabulary import Chance

__all__ = ["DOMAINS", "Labelled", "generate"]

DOMAINS: dict[str, tuple[type[Domain], int]] = {
    "people": (People, 35),
    "organisations": (Organisations, 11),
    "affiliations": (Affiliations, 3),
    "ledgers": (Ledgers, 3),
    "addresses": (Addresses, 7),
    "places": (Places, 6),
    "products": (Products, 10),
    "catalogue": (Catalogue, 5),
    "publications": (Publications, 9),
    "media": (Media, 6),
    "payments": (Payments, 3),
    "titles": (Titles, 6),
    "terms": (Terms, 4),
    "surveys": (Surveys, 3),
}
CLOSE_DOMAINS: dict[str, type[Domain]] = {"families": Families, "identifiers": Identifiers}
"""These come only when they are asked for by name."""


def generate(seed: int, rows: int | None = None, domain: str | None = None) -> Labelled:
    """One table to deduplicate or two to link, with about `rows` rows. The same arguments give the same tables."""
    rng = Chance(seed)
    if domain is None:
        domain = rng.choices(list(DOMAINS), [weight for _, weight in DOMAINS.values()])[0]
    if rows is None:
        rows = round(rng.log_uniform(150, 1500))
    return assemble((CLOSE_DOMAINS.get(domain) or DOMAINS[domain][0])(rng), rows, domain)
