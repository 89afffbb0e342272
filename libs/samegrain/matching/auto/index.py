"""Records that can be searched. An index never changes: readers need no lock, and a failed load leaves no trace."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.errors import LimitExceeded
from samegrain.matching.blocking.keys import ROW_BITS, ROW_MASK, KeyPlan, key_plan, list_entries
from samegrain.matching.blocking.search import Pairs, Postings, build_postings, search
from samegrain.matching.compare.comparison import compare_pairs
from samegrain.matching.compare.records import Records
from samegrain.matching.model.model import Model, frozen, read_only
from samegrain.matching.work import Arrays, Runner, Stage, Task

MAX_ROWS = 50_000_000
DOUBT_BITS = 9.0
"""How far below the cut a pair is still kept: its clusters together may yet match."""
_TASK_SECONDS = 0.1


@dataclass
class _Room:
    """Arrays with space to grow. Indexes share them, and only the one that reaches their end may append."""

    arrays: Any
    rows: int
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, eq=False)
class Index:
    model: Model
    records: Records
    postings: Postings
    plan: KeyPlan
    split: int = 0
    """When linking, the first row of the right table."""
    _room: _Room | None = None

    @classmethod
    def build(cls, model: Model, records: Records, split: int = 0, blocks: NDArray[Any] | None = None) -> "Index":
        """An index with `blocks`, as `KeyPlan` has them, serves one batch: it knows no other record's."""
        _check_size(records.size)
        plan = key_plan(model, blocks)
        return cls(
            model, records, build_postings(list_entries(records, plan, 0), np.ones(records.size, bool)), plan, split
        )

    @property
    def size(self) -> int:
        """Rows, removed ones included."""
        return self.records.size

    def under(self, model: Model) -> "Index":
        """With other weights. The fields and the search must be the same."""
        return replace(self, model=model)

    def added(self, records: Records) -> "Index":
        """With more rows, numbered from `size`."""
        _check_size(self.size + records.size)
        alive = np.concatenate([self.postings.alive, np.ones(records.size, bool)])
        recent = np.concatenate([self.postings.recent, list_entries(records, self.plan, self.size)])
        if len(recent) > len(self.postings.entries) // 16:
            postings = build_postings(np.sort(np.concatenate([self.postings.entries, recent])), alive)
        else:
            postings = frozen(self.postings._replace(recent=np.sort(recent), alive=alive))
        joined, room = self._appended(records)
        return replace(self, records=joined, postings=postings, _room=room)

    def removed(self, rows: Any) -> "Index":
        """Searches go as if these rows had always been empty. Their numbers are not reused."""
        entries, directory, recent, alive = self.postings
        rows = np.unique(np.asarray(rows, np.int64))
        rows, alive = rows[alive[rows]], alive.copy()
        alive[rows] = False
        gone = list_entries(self.records.take(rows), self.plan, 0)
        gone = gone & ~ROW_MASK | rows[gone & ROW_MASK]
        places = np.searchsorted(entries, gone)
        places = places[np.searchsorted(entries, gone, "right") > places]
        if len(places):
            entries = np.delete(entries, places)
            directory = directory - np.searchsorted(places, directory).astype(np.uint32)
        return replace(self, postings=frozen(Postings(entries, directory, recent[alive[recent & ROW_MASK]], alive)))

    def search(self, queries: Records) -> Pairs:
        """(query, row, score) for records from outside the index, by query and then best first."""
        rows, found = read_only(np.arange(queries.size), np.int32), []
        queries = Records(*queries)  # never the index's own object, whose rows would not find themselves
        for start in range(0, queries.size, 4096):
            batch = rows[start : start + 4096]
            found.append(
                search(queries, batch, self.records, self.postings, self.plan, self.model.scorer, self.floor)[0]
            )
        pairs = join_pairs(found)
        return pairs.take(np.lexsort((pairs.right, -pairs.score, pairs.left)))

    def neighbours(self, runner: Runner, rows: Any = None, stage: str = "compare") -> Pairs:
        """The pairs that `rows`, or all rows, find. Each comes once, with left < right, in order."""
        rows = np.flatnonzero(self.postings.alive) if rows is None else np.asarray(rows, np.int64)
        return distinct_pairs(self.candidates(runner, stage, rows[self.postings.alive[rows]], self.floor)[0])

    def candidates(self, runner: Runner, stage: str, rows: NDArray[Any], floor: float) -> tuple[Pairs, int]:
        """What each of `rows` finds, as `left`, and how many pairs were scored."""
        search = self.model.search
        row_seconds = 2e-6 + 2e-8 * search.budget + search.patience * self.pair_seconds
        step = max(min(int(_TASK_SECONDS / row_seconds), -(-len(rows) // (2 * runner.slots))), 64)
        inputs: dict[str, Arrays] = {
            **self.inputs(),
            "postings": self.postings._asdict(),
            "plan": self.plan._asdict(),
            "rows": {"rows": rows.astype(np.int32)},
        }
        tasks = []
        for start in range(0, len(rows), step):
            count = min(step, len(rows) - start)
            params = {"start": start, "stop": start + count, "floor": floor, "split": self.split}
            tasks.append(Task(tuple(inputs), params, count * row_seconds, count * search.patience))
        outputs = list(runner.run(Stage(stage, "auto.search", inputs, tasks))) if tasks else []
        pairs = join_pairs(Pairs(output["left"], output["right"], output["score"]) for output in outputs)
        return pairs, sum(int(output["compared"][0]) for output in outputs)

    def score(self, left: Any, right: Any) -> NDArray[np.float32]:
        return compare_pairs(self.model.scorer, self.records, left, self.records, right).scores

    def inputs(self) -> dict[str, Arrays]:
        """What a task needs to score pairs."""
        return {"records": self.records._asdict(), "scorer": self.model.scorer._asdict()}

    @property
    def possible_pairs(self) -> int:
        return self.split * (self.size - self.split) if self.split else self.size * (self.size - 1) // 2

    @property
    def pair_seconds(self) -> float:
        """Roughly what one comparison takes."""
        return len(self.records.text) / max(self.size, 1) * (4e-8 if self.model.method == "text" else 1e-8)

    @property
    def floor(self) -> float:
        return self.model.cut_bits - DOUBT_BITS

    def _appended(self, more: Records) -> tuple[Records, _Room]:
        own: Any = self.records
        room = self._room
        tails: Any = more.text, more.starts[1:] + len(own.text), more.hashes
        ends = [len(array) + len(tail) for array, tail in zip(own, tails, strict=True)]
        claimed = False
        if room and all(end <= len(array) for end, array in zip(ends, room.arrays, strict=True)):
            with room.lock:
                if claimed := room.rows == self.size:
                    room.rows = ends[2]
        if not room or not claimed:
            larger = (np.empty((end + end // 4, *old.shape[1:]), old.dtype) for end, old in zip(ends, own, strict=True))
            room = _Room(list(larger), ends[2])
            for array, old in zip(room.arrays, own, strict=True):
                array[: len(old)] = old
        for array, tail, end in zip(room.arrays, tails, ends, strict=True):
            array[end - len(tail) : end] = tail
        return frozen(Records(*(array[:end] for array, end in zip(room.arrays, ends, strict=True)))), room


def join_pairs(parts: Iterable[Pairs]) -> Pairs:
    nothing = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
    return Pairs(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def distinct_pairs(pairs: Pairs) -> Pairs:
    """Each pair once, with left < right, in order."""
    both = np.minimum(pairs.left, pairs.right).astype(np.int64) << ROW_BITS | np.maximum(pairs.left, pairs.right)
    order = np.argsort(both)
    order = order[np.diff(both[order], prepend=-1) != 0]
    both = both[order]
    return Pairs((both >> ROW_BITS).astype(np.int32), (both & ROW_MASK).astype(np.int32), pairs.score[order])


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise LimitExceeded(f"The automatic mode takes at most {MAX_ROWS:,} records, not {rows:,}.", "TOO_MANY_RECORDS")
