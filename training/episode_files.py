"""Keeps episodes in memory-mapped files. They take over ten gigabytes, which the system can then page out."""

import mmap
import pickle
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

from training.episodes import Episode, make_episode

ALIGNMENT = 64


def write_episodes(wanted: Sequence[tuple[str, int]], path: Path) -> None:
    """Makes one for each source and seed."""
    episodes = [episode for episode in starmap(make_episode, wanted) if episode]
    buffers: list[pickle.PickleBuffer] = []
    structure = pickle.dumps(episodes, 5, buffer_callback=buffers.append)
    with path.open("wb") as file:
        pickle.dump((structure, [buffer.raw().nbytes for buffer in buffers]), file)
        for buffer in buffers:
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(buffer.raw())


def read_episodes(path: Path) -> list[Episode]:
    with path.open("rb") as file:
        structure, sizes = pickle.load(file)
        mapped, end = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)), file.tell()
    buffers = []
    for size in sizes:
        start = end + -end % ALIGNMENT
        end = start + size
        buffers.append(mapped[start:end])
    return list(pickle.loads(structure, buffers=buffers))
