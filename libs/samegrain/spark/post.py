"""What a task receives and sends. Arrays for one destination travel as one row, so Spark shuffles few, large rows."""

import io
import pickle
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from samegrain.jit import kernel
from samegrain.matching.compare.fields import read_only
from samegrain.matching.threads import stable_order

Array = NDArray[Any]

SCHEMA = pa.schema([("to", pa.int32()), ("origin", pa.int64()), ("topic", pa.string()), ("data", pa.binary())])
_TURN_BITS = 16
"""`origin` is the sender's part, then the number of its sends so far. Messages are read in that order."""
PIECE_BYTES = 1 << 20
"""What a part keeps is cut into messages of this size. Spark holds buffers as large as a task's largest row for a
while after the task, and with quick tasks those would fill its heap."""


class Post:
    """Of one part, in one step."""

    def __init__(self, part: int, received: pa.Table) -> None:
        self.part, self._received = part, received
        self.sent: list[pa.RecordBatch] = []

    def read(self, topic: str, dtype: DTypeLike) -> Array:
        """The items of all senders, end to end."""
        buffers = [np.frombuffer(own, np.uint8) for own in self._buffers(topic)]
        return np.concatenate([np.empty(0, np.uint8), *buffers]).view(dtype)

    def senders(self, topic: str, dtype: DTypeLike) -> Array:
        """The part that each item came from."""
        counts = [own.size // np.dtype(dtype).itemsize for own in self._buffers(topic)]
        return np.repeat(self._received["origin"].to_numpy()[self._places(topic)] >> _TURN_BITS, counts)

    def read_lists(self, topic: str, head: DTypeLike, value: DTypeLike) -> tuple[Array, Array, Array]:
        """The heads, the values, and where each list starts and the last ends."""
        heads = self.read(topic, head)
        return heads, self.read(f"{topic}.values", value), starts_of(heads["count"])

    def read_texts(self, topic: str, head: DTypeLike) -> tuple[Array, pa.Array]:
        heads, values, starts = self.read_lists(topic, head, np.uint8)
        return heads, pa.LargeStringArray.from_buffers(len(heads), pa.py_buffer(starts), pa.py_buffer(values))

    def objects(self, topic: str) -> Iterator[Any]:
        stream = io.BytesIO(data := b"".join(self._buffers(topic)))
        while stream.tell() < len(data):
            yield pickle.load(stream)

    def send(self, topic: str, to: Array | int, items: Array) -> None:
        """`to` is a part for each item, or one for all."""
        to = np.broadcast_to(to, len(items))
        order = stable_order(to)
        self._send(topic, to[order], np.take(items, order), np.arange(len(items) + 1))

    def send_lists(self, topic: str, to: Array | int, heads: Array, values: Array, starts: Array) -> None:
        """A list is a head with a field `count`, and so many of the `values` from its start."""
        to = np.broadcast_to(to, len(heads))
        order = stable_order(to)
        to, heads = to[order], np.take(heads, order)
        self._send(topic, to, heads, np.arange(len(heads) + 1))
        self._send(f"{topic}.values", to, gather(values, starts[order], heads["count"]), starts_of(heads["count"]))

    def send_texts(self, topic: str, to: Array, heads: Array, texts: pa.Array, places: Array) -> None:
        """Each head with the `large_string` at its place. This fills in their `count`."""
        _, offsets, values = texts.buffers()
        starts = np.frombuffer(offsets, np.int64)[texts.offset :]
        heads["count"] = np.diff(starts)[places]
        self.send_lists(topic, to, heads, np.frombuffer(values, np.uint8), starts[places])

    def keep(self, topic: str, items: Array) -> None:
        """For this part's next step."""
        step = PIECE_BYTES // items.itemsize
        for start in range(0, max(len(items), 1), step):
            piece = np.ascontiguousarray(items[start : start + step])
            self._send(topic, np.array([self.part]), piece, np.array([0, len(piece)]))

    def put(self, topic: str, value: object) -> None:
        self.keep(topic, np.frombuffer(pickle.dumps(value, protocol=5), np.uint8))

    def forward(self, *topics: str) -> None:
        """Keep what was received."""
        self.sent += self._received.filter(pc.is_in(self._received["topic"], pa.array(topics))).to_batches()

    def _places(self, topic: str) -> Array:
        places = np.flatnonzero(pc.equal(self._received["topic"], topic))
        return places[np.argsort(self._received["origin"].to_numpy()[places], kind="stable")]

    def _buffers(self, topic: str) -> list[pa.Buffer]:
        data = self._received["data"]
        return [data[at].as_buffer() for at in self._places(topic).tolist()]

    def _send(self, topic: str, to: Array, items: Array, starts: Array) -> None:
        """`to` is sorted, and has an entry for each run of the items."""
        firsts = np.flatnonzero(np.diff(to, prepend=-1))
        offsets = np.append(starts[firsts], len(items)).astype(np.int64) * items.itemsize
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(items.view(np.uint8))]
        data = pa.Array.from_buffers(pa.large_binary(), len(firsts), buffers).cast(pa.binary())
        origins = np.full(len(firsts), self.part << _TURN_BITS | len(self.sent))
        self.sent.append(pa.record_batch([to[firsts], origins, pa.repeat(topic, len(firsts)), data], schema=SCHEMA))


Step = Callable[[Post], object]


class Messages(Protocol):
    """All that one step sent. Steps are pure, so whatever holds the messages may run them again."""

    def step(self, function: Step, extra: int = 0) -> Self:
        """Bring each part its messages, and call the function for each that has any.

        For this step alone, there are so many `extra` parts after the last.
        """

    def each(self, function: Step) -> Self:
        """Call the function for each part, on messages that it kept, where they lie."""

    def only(self, *topics: str) -> Self: ...

    def __add__(self, other: Self) -> Self: ...

    def to_one(self) -> Self:
        """All addressed to part 0. Their origins still give them one order, but no longer tell their senders."""

    def kept(self, last: bool = False) -> Self:
        """For several uses. All but the `last` are dropped when the resolution ends."""

    def collect(self) -> Post:
        """Here, on the driver."""


def run(function: Step, part: int, received: pa.Table) -> pa.Table:
    function(post := Post(part, received))
    return pa.Table.from_batches([batch.cast(SCHEMA) for batch in post.sent], SCHEMA)


def items(dtype: DTypeLike, *columns: Any) -> Array:
    """A structured array from its fields, in order. The first has the length."""
    made = np.empty(len(columns[0]), dtype)
    for name, column in zip(made.dtype.names or (), columns, strict=True):
        made[name] = column
    return made


def starts_of(counts: Array) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def gather(values: Array, starts: Array, counts: Array) -> Array:
    """Ranges of the values, end to end."""
    out = np.empty(counts.sum(dtype=np.int64), values.dtype)
    firsts, lengths = (read_only(own.astype(np.int64) * values.itemsize) for own in (starts, counts))
    _gather(read_only(values).view(np.uint8), firsts, lengths, out.view(np.uint8))
    return out


@kernel
def _gather(values: Any, starts: Any, counts: Any, out: Any) -> None:
    end = 0
    for at in range(len(starts)):
        source, target = values[starts[at] :], out[end:]
        for place in range(counts[at]):
            target[place] = source[place]
        end += counts[at]
