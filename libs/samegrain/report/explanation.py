"""Why two records did or did not match, as text."""

from samegrain.matching.verdict import Verdict
from samegrain.report.summary import aligned, printable

CHARACTERS_SHOWN = 44


class Explanation(Verdict):
    """A `Verdict` that prints as the command shows it."""

    def __repr__(self) -> str:
        left_id, right_id = map(printable, self.records)
        bits = [part.bits for part in self.comparisons if part.bits is not None]
        rows = [["field", left_id, right_id, "agreement", "bits" if bits else ""]]
        for part in self.comparisons:
            weight = "" if part.bits is None else f"{part.bits:+.1f}"
            rows.append([*map(_short, (part.field, part.left, part.right, part.agreement)), weight])
        score = "none" if self.score is None else f"{self.score:.4f}"
        rows.append(["score", "", "", f"{score} (threshold {self.cut:.3g})", f"{sum(bits):+.1f}" if bits else ""])
        headline = f"{left_id} and {right_id} {'match' if self.together else 'do not match'}"
        if self.clusters:
            first, second = self.clusters
            headline += f": both are in cluster {first}" if self.together else f": clusters {first} and {second}"
        return "\n".join([f"{headline}.", printable(self.reason), "", *aligned(rows, to_the_right=[4])])


def _short(text: str) -> str:
    return printable(text if len(text) <= CHARACTERS_SHOWN else text[: CHARACTERS_SHOWN - 3] + "...")
