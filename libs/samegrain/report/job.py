"""What a report needs to know of a finished job."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

    from samegrain.balancing.usage import WorkerUsage
    from samegrain.matching.options import Options
    from samegrain.matching.resolution import Resolution


class FinishedJob(NamedTuple):
    names: Sequence[str]
    inputs: "Sequence[pa.Table]"
    options: "Options"
    resolution: "Resolution"
    elapsed_s: float
    workers: "Sequence[WorkerUsage]"
