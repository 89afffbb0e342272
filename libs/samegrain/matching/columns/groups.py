"""Groups the columns of several tables by what they hold. Each group becomes one field."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.alignment import pair_columns
from samegrain.matching.columns.profiling import Column, profile
from samegrain.matching.compare.fields import DATE, NUMBER, Reading

Group = list[Column | None]
"""For each table."""


def group_columns(
    samples: Sequence[pa.Table], usable: Sequence[list[Column]], given: Sequence[Group], notes: list[str]
) -> list[Group]:
    """`given` are the user's own groups. Each table is paired with all before it; of three or more, widest first."""
    groups, sides = [*map(list, given)], range(len(samples))
    for side in sides if len(samples) == 2 else sorted(sides, key=lambda side: -len(usable[side])):
        taken = {name for group in groups if (own := group[side]) for name in own.reading.columns}
        free = [column for column in usable[side] if column.name not in taken]
        groups = _with_table(groups, side, free, samples)
    if len(samples) == 2 and not any(map(all, groups)):
        if not (len(usable[0]) == len(usable[1]) == 1 or not all(map(len, samples))):
            message = "No column of the left table resembles one of the right. Pair them with --on LEFT=RIGHT."
            raise InvalidInput(message, "NOT_ALIGNED")
        firsts: Group = [usable[0][0], usable[1][0]]
        groups = [firsts, *(group for group in groups if group[0] is not firsts[0] and group[1] is not firsts[1])]
    groups.sort(key=lambda group: len(members(group)) == 1)
    for group in groups:
        first, *others = dict.fromkeys(column.name for column in members(group))
        notes += [f"{first!r} is compared with {' and '.join(map(repr, others))}."] if others else []
    if len(samples) == 2:
        return [group for group in groups if all(group) or _is_sought(group, notes)]
    notes += [
        f"No column of table {side + 1} resembles one of the others. Pair them with --on A=B."
        for side in sides
        if len(samples[side]) and not any(group[side] and len(members(group)) > 1 for group in groups)
    ]
    return groups


def members(group: Group) -> list[Column]:
    return [column for column in group if column]


def distinct_names(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    return [name if seen.update([name]) or seen[name] == 1 else f"{name} ({seen[name]})" for name in names]


def _with_table(groups: list[Group], side: int, free: list[Column], samples: Sequence[pa.Table]) -> list[Group]:
    open_places = [at for at, group in enumerate(groups) if not group[side]]
    firsts = [members(groups[at])[0] for at in open_places]
    places = dict(zip(distinct_names([column.name for column in firsts]), open_places, strict=True))
    pool = [
        Column(Reading((name,), own.reading.form), own.kind, own.values)
        for name, own in zip(places, firsts, strict=True)
    ]
    known, kept, used = {column.reading: column for column in free}, dict(enumerate(groups)), set[str]()
    for earlier, own in pair_columns(pool, free) if pool and free else ():
        parts = [kept.pop(places[name]) for name in earlier.columns]
        group = [_joined(members(list(columns)), sample) for *columns, sample in zip(*parts, samples, strict=True)]
        group[side] = known.get(own) or profile(samples[side], own)
        kept[places[earlier.columns[0]]] = group
        used.update(own.columns)
    alone = [
        [column if at == side else None for at in range(len(samples))] for column in free if column.name not in used
    ]
    return [*(kept[at] for at in sorted(kept)), *alone]


def _joined(parts: Sequence[Column], sample: pa.Table) -> Column | None:
    if len(parts) <= 1:
        return parts[0] if parts else None
    return profile(sample, Reading(tuple(name for part in parts for name in part.reading.columns)))


def _is_sought(group: Group, notes: list[str]) -> bool:
    """Text that only one of two tables has is kept, since the other may have its words in any column."""
    (column,), where = members(group), "right" if group[0] else "left"
    if column.kind in (NUMBER, DATE):
        notes.append(f"{column.name!r} is not compared: the {where} table has nothing like it.")
        return False
    notes.append(f"{column.name!r} has no counterpart, so its words are sought in the whole {where} record.")
    return True
