"""The blocking client. Each part is imported when first used, so that a program pays only for what it calls."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from samegrain.errors import InvalidInput
from samegrain.installation import CLIENT_ONLY, full_package_needed
from samegrain.rpc.paging import all_pages

if TYPE_CHECKING:
    from samegrain.client.access import Access
    from samegrain.client.datasets import Datasets
    from samegrain.client.ids import Ids
    from samegrain.client.jobs import Jobs, Progress, Result
    from samegrain.client.jobs.options import JobKeywords
    from samegrain.client.router import Router
    from samegrain.matching.diff import Diff
    from samegrain.matching.evaluation import Evaluation, PairEvaluation
    from samegrain.matching.options import Options
    from samegrain.proto.v1.cluster_pb2 import Member
    from samegrain.report.explanation import Explanation
    from samegrain.rpc.transport import Transport
    from samegrain.tables.connectors.urls import Choice

Part = TypeVar("Part")


class Client:
    """Safe to share between threads. Close it, or use it in a `with`."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._parts: dict[object, Any] = {}
        self._lock = threading.Lock()

    def _part(self, kind: Callable[[Transport], Part]) -> Part:
        if kind not in self._parts:
            with self._lock:
                self._parts[kind] = self._parts.get(kind) or kind(self.transport)
        part: Part = self._parts[kind]
        return part

    @property
    def ids(self) -> Ids:
        """Schemas and sequences of IDs."""
        from samegrain.client.ids import Ids

        return self._part(Ids)

    @property
    def router(self) -> Router:
        """Shard maps."""
        from samegrain.client.router import Router

        return self._part(Router)

    @property
    def jobs(self) -> Jobs:
        """Jobs to submit and come back to."""
        if CLIENT_ONLY:
            raise full_package_needed("a job")
        from samegrain.client.jobs import Jobs

        return self._part(Jobs)

    @property
    def datasets(self) -> Datasets:
        """Records under permanent entity IDs."""
        from samegrain.client.datasets import Datasets

        return self._part(Datasets)

    @property
    def acl(self) -> Access:
        """Access rules."""
        from samegrain.client.access import Access

        return self._part(Access)

    def dedupe(
        self,
        source: Any,
        /,
        options: Options | None = None,
        *,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Result:
        """Cluster the rows of a file or an Arrow-compatible frame. `progress` is called with each new `JobStatus`."""
        return self.jobs.dedupe(source, options, progress=progress, **keywords)

    def link(
        self,
        left: Any,
        right: Any,
        *more: Any,
        options: Options | None = None,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Result:
        """Cluster the rows of two or more files or frames. With three or more, each is deduplicated too."""
        return self.jobs.link(left, right, *more, options=options, progress=progress, **keywords)

    def lookup(
        self,
        queries: Any,
        master: Any,
        options: Options | None = None,
        *,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Result:
        """The best `top` rows of the master for each query, by default one, however poor."""
        return self.jobs.lookup(queries, master, options, progress=progress, **keywords)

    def explain(
        self,
        *inputs_and_ids: Any,
        options: Options | None = None,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Explanation:
        """Why two records do or do not match: give a run's inputs, the two ids, and its keywords."""
        return self.jobs.explain(*inputs_and_ids, options=options, progress=progress, **keywords)

    def diff(self, old: Any, new: Any, *, id: str | None = None, table: Choice = None, query: Choice = None) -> Diff:
        """The merges and splits between two results: files, URLs, frames or `Result`s."""
        from samegrain.client.jobs.result import Result, as_tables
        from samegrain.matching.diff import diff

        if id is None and isinstance(new, Result):
            id = new.options.id
        return diff(*as_tables([old, new], table, query), id=id)

    def evaluate(
        self,
        result: Any,
        truth: Any,
        *,
        id: str | None = None,
        entity: str | None = None,
        table: Choice = None,
        query: Choice = None,
    ) -> Evaluation | PairEvaluation:
        """Score a result against each record's true entity, or against labelled pairs."""
        from samegrain.client.jobs.result import Result, as_tables
        from samegrain.matching.evaluation import evaluate

        if id is None and isinstance(result, Result):
            id = result.options.id or ""
        return evaluate(*as_tables([result, truth], table, query), id=id, entity=entity)

    def members(self) -> list[Member]:
        """The cluster's live endpoints; none when embedded."""
        from samegrain.proto.v1.cluster_pb2 import ListMembersRequest
        from samegrain.proto.v1.cluster_pb2_grpc import ClusterServiceStub

        if self.transport.embedded:
            return []
        pages = all_pages(self.transport.stub(ClusterServiceStub).ListMembers, ListMembersRequest())
        return [member for page in pages for member in page.members]

    def close(self) -> None:
        """Release the connections, or stop the embedded services."""
        try:
            for part in self._parts.values():
                if hasattr(part, "close"):
                    part.close()
        finally:
            self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(address: str | None = None, *, certs: str | os.PathLike[str] | None = None) -> Client:
    """Reach a cluster through any one of its HOST:PORTs.

    `certs` is a folder with ca.crt, tls.crt and tls.key. They default to SAMEGRAIN_SERVER and SAMEGRAIN_CERTS.
    """
    # gRPC's core prints a line for every handshake that fails. Callers get the cause in an exception instead.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from samegrain.rpc.client.discovery import reach

    address, certs = address or os.environ.get("SAMEGRAIN_SERVER"), certs or os.environ.get("SAMEGRAIN_CERTS")
    if not address:
        raise InvalidInput("give connect() a HOST:PORT, or set SAMEGRAIN_SERVER", "INVALID_ADDRESS")
    return Client(reach(address, Path(certs) if certs else None))
