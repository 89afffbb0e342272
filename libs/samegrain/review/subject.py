"""What is reviewed: files, or a dataset."""

from collections.abc import Sequence
from typing import Protocol

from samegrain.matching.options import Options
from samegrain.review.answers import Answer, Answers, Changes, LabelsFile, Pair
from samegrain.review.snapshot import Snapshot


class Subject(Protocol):
    title: str
    options: Options
    labels: LabelsFile

    def answers(self) -> dict[Pair, Answer]:
        """Those that are stored, oldest first."""

    def store(self, changes: Changes, answers: Answers) -> None:
        """Make changes to `answers` last, unless they contradict the others."""

    def run(self, answers: Answers) -> Snapshot:
        """The result as it now stands. It may take as long as a job."""

    def golden(self, snapshot: Snapshot, rows: Sequence[int]) -> dict[str, str]:
        """The golden record of the cluster of these rows."""

    def command(self, answers: Answers) -> str:
        """The one that writes the result."""
