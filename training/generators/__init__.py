"""Generated tables with known duplicates, to train the matcher on."""

from .domains.addresses import Addresses
from .domains.aliases import Aliases
from .domains.groups import Media, Payments
from .domains.offers import Offers
from .domains.organisations import Affiliations, Ledgers, Organisations, Registers
from .domains.people import People
from .domains.places import Places
from .domains.products import Catalogue, Products
from .domains.publications import Publications
from .domains.relatives import Families, Identifiers
from .domains.surveys import Surveys
from .domains.titles import Terms, Titles
from .labelled import Domain, Labelled, assemble
from .vocabulary import Chance

__all__ = ["DOMAINS", "Labelled", "generate"]

DOMAINS: dict[str, tuple[type[Domain], int]] = {
    "people": (People, 42),
    "organisations": (Organisations, 11),
    "affiliations": (Affiliations, 3),
    "ledgers": (Ledgers, 6),
    "registers": (Registers, 5),
    "aliases": (Aliases, 5),
    "addresses": (Addresses, 7),
    "places": (Places, 6),
    "products": (Products, 9),
    "offers": (Offers, 7),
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
