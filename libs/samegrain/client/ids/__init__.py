"""`sg.ids`: schemas, sequences, and what an ID is made of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from functools import partial

from samegrain.client.ids.sequence import MAX_AGE_S, MAX_PREFETCHED, Sequence
from samegrain.errors import InvalidInput, Unavailable
from samegrain.ids.layout import Layout, Parts
from samegrain.proto.v1 import ids_pb2 as pb
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport

FIRST_TRY_S = 2.0


class Ids:
    """Schemas and sequences of 64-bit IDs."""

    def __init__(self, transport: Transport) -> None:
        self._stub = transport.stub(IdServiceStub)
        self._layout: Layout | None = None

    def create_schema(self, name: str, above: int = 0) -> None:
        """Make a group of sequences. Its IDs are all larger than `above`, or it is refused."""
        if not 0 <= above < 1 << 63:
            raise InvalidInput(f"`above` is an ID from 0 to {(1 << 63) - 1}, not {above}", "BAD_ID")
        self._stub.CreateSchema(pb.CreateSchemaRequest(name=name, above=above))

    def delete_schema(self, name: str) -> None:
        """Creating it again repeats no ID."""
        self._stub.DeleteSchema(pb.DeleteSchemaRequest(name=name))

    def schemas(self) -> list[str]:
        """The names of the schemas that the caller may describe, in order."""
        return [
            schema.name
            for page in all_pages(self._stub.ListSchemas, pb.ListSchemasRequest())
            for schema in page.schemas
        ]

    def sequence(self, schema: str, name: str, max_age_s: float = MAX_AGE_S) -> Sequence:
        """An iterator of new IDs. `next()` serves from a run that was asked for at most `max_age_s` ago."""
        return Sequence.over(partial(self._runs, schema, name), max_age_s)

    def generate(self, schema: str, sequence: str, count: int = 1) -> list[int]:
        """New IDs straight from the service, with nothing prefetched."""
        if count == 1:
            return self._generate(pb.GenerateRequest(schema=schema, sequence=sequence)).ids[:]
        return [id for run in self.sequence(schema, sequence).runs(count) for id in run]

    def layout(self) -> Layout:
        """The bit widths, the epoch and the datacenter number."""
        if self._layout is None:
            answer = self._stub.GetLayout(pb.GetLayoutRequest())
            self._layout = Layout(*(getattr(answer, field.name) for field in fields(Layout)))
        return self._layout

    def decode(self, id: int) -> Parts:
        """An ID's time, datacenter, namespace and counter."""
        return self.layout().decode(int(id))

    def status(self) -> pb.GetIdStatusResponse:
        """The instances, their namespaces and the quarantine, as one instance sees them."""
        return self._stub.GetIdStatus(pb.GetIdStatusRequest())

    def _generate(self, request: pb.GenerateRequest) -> pb.GenerateResponse:
        # A frozen instance is silent, and pings take seconds to find it: a short first try moves on sooner.
        try:
            return self._stub.Generate(request, timeout=FIRST_TRY_S)
        except Unavailable:
            return self._stub.Generate(request)

    def _runs(self, schema: str, sequence: str, count: int, after: int) -> Iterator[range]:
        # Every layout allows a full prefetch in one call.
        most = MAX_PREFETCHED if count <= MAX_PREFETCHED else self.layout().most_per_call
        for missing in range(count, 0, -most):
            request = pb.GenerateRequest(
                schema=schema, sequence=sequence, count=min(missing, most), as_runs=True, after=after
            )
            runs = [range(run.first, run.first + run.count) for run in self._generate(request).runs]
            after = runs[-1][-1]
            yield from runs
