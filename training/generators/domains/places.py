"""Places with coordinates."""

from training.generators.labelled import Cells, Domain, Entity
from training.generators.sources import Source, pairs
from training.generators.vocabulary import Chance, options

KINDS = options("Park|Station|Airport|Municipal Airport|School|Church|Hotel|Cafe|Market|Lake|Museum|Library|Pharmacy")
SHORT = pairs("Station>Stn|Airport>Arpt|Municipal>Muni|School>Sch|Saint>St|North>N|East>E|Market>Mkt|Park>Pk")
METRES_PER_DEGREE = 111_000


class Places(Domain):
    """Points of interest, among distant namesakes and near neighbours."""

    link_share = 0.45
    no_duplicates_share = 0.25

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.choose_fields(["name", "point"], {"code": 0.35, "region": 0.5, "town": 0.5, "category": 0.4})
        self.centre = (rng.uniform(-45, 55), rng.uniform(-140, 140))
        self.extent_m = rng.log_uniform(5_000, 2_000_000)
        self.error_m = min(rng.log_uniform(3, 2_500), self.extent_m / 400)
        self.regions = [rng.one((rng.code("??"), self.words.proper())) for _ in range(16)]
        local = [self.words.phrase(1, 1) for _ in range(12)]
        self.kinds = rng.some(KINDS if self.words.language == "en" else local, rng.log_uniform(1, 13))
        self.codes = rng.one(("????", "?##?", "%#####", "??-####"))
        self.bare = rng.one((0, 0.2, 1))
        self.plant(self._namesakes, 0.7)
        self.plant(self._neighbours, 0.6)

    def _near(self, point: tuple[float, float], metres: float) -> tuple[float, float]:
        degrees = metres / METRES_PER_DEGREE
        return point[0] + self.rng.uniform(-degrees, degrees), point[1] + self.rng.uniform(-degrees, degrees)

    def entity(self) -> Entity:
        point, kind = self._near(self.centre, self.extent_m), self.rng.zipf(self.kinds)
        north, east = (
            (a - b) * METRES_PER_DEGREE / self.extent_m / 2 + 0.5 for a, b in zip(point, self.centre, strict=True)
        )
        stem = self.words.place() if self.rng.maybe(0.7) else self.words.person()
        return {
            "name": (stem, "" if self.rng.maybe(self.bare) else kind),
            "point": point,
            "code": self.rng.code(self.codes),
            "region": self.regions[(int(north * 4) * 4 + int(east * 4)) % 16],
            "town": self.words.towns[(int(north * 20) * 20 + int(east * 20)) % len(self.words.towns)],
            "category": kind,
        }

    def _namesakes(self, place: Entity) -> list[Entity]:
        others = [self.entity() for _ in range(int(self.rng.log_uniform(1, 8)))]
        same = {"name": place["name"], "category": place["category"]}
        return [other | same for other in others if other["region"] != place["region"]]

    def _neighbours(self, place: Entity) -> list[Entity]:
        area = {"region": place["region"], "town": place["town"]}
        points = [self._near(place["point"], self.rng.log_uniform(5, 500)) for _ in range(self.rng.randint(1, 3))]
        return [self.entity() | area | {"point": point} for point in points]

    def write(self, field: str, entity: Entity, source: Source) -> Cells:
        if field == "point":
            point = entity[field] if source.careful else self._near(entity[field], self.error_m * self.rng.random())
            places = source.usually("decimals", (2 if self.extent_m > 200_000 else 4, 3, 4, 5, 6, 7))
            lat, lon = (f"{degrees:.{places}f}" for degrees in point)
            layout = source.always("point", ("", "", "", "", "{0}, {1}", "POINT ({1} {0})"))
            return {"location": layout.format(lat, lon)} if layout else {"lat": lat, "lon": lon}
        if field != "name":
            return str(entity[field])
        stem, kind = entity[field]
        parts = [stem] if source.slips("no kind") else [kind, stem] if source.slips("kind first", 0.3) else [stem, kind]
        name = source.abbreviated(self.words.space.join(parts).strip(), SHORT)
        return f"{name} ({entity['town']})" if source.slips("qualifier", 0.3) else name
