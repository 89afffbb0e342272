"""Respondents known only by coded answers and a year of birth."""

from training.generators.labelled import Domain, Entity
from training.generators.sources import Source
from training.generators.vocabulary import Chance, options

QUESTIONS = options(
    "sex|region|education|marital status|occupation|sector|household size|tenure|birth month|birth day|birthplace|"
    "income band|language|religion|children|town size|health|citizenship"
)


class Surveys(Domain):
    """Two waves of a panel, between which some answers change."""

    link_share = 0.85
    master_share = 0
    big_clusters_share = 0

    def __init__(self, rng: Chance) -> None:
        super().__init__(rng)
        self.answers = {question: self._scale(question) for question in rng.some(QUESTIONS, rng.randint(8, 16))}
        self.fields = ["birth year", *self.answers]
        self.changes = {question: rng.rate(0.6, 0.01, 0.2) for question in self.answers}
        self.skew = rng.log_uniform(1, 20)
        self.plant(self._housemate, 0.5)

    def _scale(self, question: str) -> list[str]:
        size = {"sex": 2, "birth month": 12, "birth day": 31}.get(question) or int(self.rng.log_uniform(3, 40))
        worded = not question.startswith("birth ") and self.rng.maybe(0.25)
        return [self.words.phrase(1, 2) if worded else str(code + 1) for code in range(size)]

    def entity(self) -> Entity:
        answers = {question: self.rng.zipf(scale, self.skew) for question, scale in self.answers.items()}
        return {"birth year": self.rng.randint(1930, 2005)} | answers

    def _housemate(self, person: Entity) -> list[Entity]:
        shared = ("region", "household size", "tenure", "income band", "language", "town size", "children")
        return [self.entity() | {question: person[question] for question in shared if question in person}]

    def varied(self, entity: Entity, source: Source) -> Entity:
        changed = [question for question, rate in self.changes.items() if self.rng.maybe(rate * source.noise)]
        return entity | {question: self.rng.zipf(self.answers[question], self.skew) for question in changed}
