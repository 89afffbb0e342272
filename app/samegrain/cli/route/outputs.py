"""How `samegrain route` shows tables, bars and plans."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from samegrain.report.summary import aligned, printable

if TYPE_CHECKING:
    from samegrain.hashing.maps.plans import Plan

BAR_WIDTH = 24
LISTED_MOVES = 30


def bar(fraction: float) -> str:
    whole, eighths = divmod(round(8 * BAR_WIDTH * min(max(fraction, 0), 1)), 8)
    return "█" * whole + ("▏▎▍▌▋▊▉"[eighths - 1] if eighths else "")


def key_text(key: bytes | str) -> str:
    """A key may hold anything, and must not send escape codes to the terminal or break a line."""
    return printable(key if isinstance(key, str) else key.decode(errors="backslashreplace"))


def columns(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(aligned(list(rows)))


def describe_plan(plan: "Plan") -> str:
    moves = sorted(plan.moves, key=lambda move: -move.share)
    rows = [(key_text(move.span) or f"{move.share:.2%}", move.source, move.target) for move in moves]
    for each in plan.keys:
        what = f"keys starting {key_text(each.key)}" if each.prefix else f"key {key_text(each.key)}"
        rows.append((what, ",".join(each.before), ",".join(each.after)))
    if not rows:
        return "No key moves."
    headline = f"{plan.share:.2%} of keys move" if plan.share else "These keys move"
    if plan.needs_confirmation:
        waste = f", where {plan.least_share:.2%} would do" if plan.wasteful else ""
        headline += f"{waste}; that needs --confirm"
    table = columns((" ", what, old or "nowhere", "->", new or "nowhere") for what, old, new in rows[:LISTED_MOVES])
    more = f"\n   and {len(rows) - LISTED_MOVES:,} more" if len(rows) > LISTED_MOVES else ""
    return f"{headline}:\n{table}{more}"
