"""The handlers of IdService."""

import os
import time
from dataclasses import asdict
from itertools import chain

from samegrain.errors import InvalidInput, LimitExceeded, WrongState
from samegrain.idgen import ledger_store
from samegrain.idgen.renewer import CeilingRenewer
from samegrain.idgen.schemas import Schemas
from samegrain.idgen.settings import Settings
from samegrain.ids import PLATFORM_SCHEMA
from samegrain.ids.ledger import State
from samegrain.proto.v1 import ids_pb2 as pb
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Host, Service, rpc, rpc_within
from samegrain.store.sqlite import SqliteStore

MAX_LISTED_IDS = 100_000  # about 1 MB, well within what gRPC clients accept by default
MAX_SEQUENCE_CHARS = 256
PAGE_SIZE = 1000


class IdService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["IdService"]

    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings

    def start(self) -> None:
        host = self._host
        self._layout, origin = ledger_store.agree_on_layout(host.store, self._settings)
        # Replicas of a pod would each have a store of their own, and their IDs are sure to meet.
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        self._unnumbered_pod = in_pod and isinstance(host.store, SqliteStore) and not origin.datacenter_given
        self._schemas = Schemas(host.store)
        try:
            self._renewer = CeilingRenewer(host, self._layout, origin.start)
        except BaseException:
            self._schemas.close()
            raise

    def ready(self) -> bool:
        return self._renewer.serving()

    def stop(self) -> None:
        self._schemas.close()
        self._renewer.stop()

    @rpc("generate", lambda request: f"schemas/{request.schema}/sequences/{request.sequence}")
    def Generate(self, request: pb.GenerateRequest, call: Call) -> pb.GenerateResponse:
        schema, sequence, count = request.schema, request.sequence, request.count or 1
        if not 0 < len(sequence) <= MAX_SEQUENCE_CHARS:
            raise InvalidInput(f"a sequence's name is 1 to {MAX_SEQUENCE_CHARS} characters", "BAD_SEQUENCE_NAME")
        if self._unnumbered_pod and schema != PLATFORM_SCHEMA:
            raise WrongState(
                "this Kubernetes pod would issue IDs from a store of its own, which other pods could repeat: set "
                "SAMEGRAIN_SERVER, or give this pod a number that no other store has, with SAMEGRAIN_DATACENTER",
                "NO_SERVER",
            )
        if count != 1:
            self._check_count(count, request.as_runs)
        runs = self._renewer.issue((schema, sequence), count, self._schemas.above(schema), request.after)
        if not request.as_runs:
            return pb.GenerateResponse(ids=chain.from_iterable(runs))
        response = pb.GenerateResponse()
        for run in runs:
            response.runs.add(first=run.start, count=len(run))
        return response

    def _check_count(self, count: int, as_runs: bool) -> None:
        if count < 0:
            raise InvalidInput(f"the count must be positive, not {count}", "BAD_COUNT")
        most = self._layout.most_per_call
        if count > (most if as_runs else min(most, MAX_LISTED_IDS)):
            raise LimitExceeded(
                f"one call gives at most {min(most, MAX_LISTED_IDS):,} IDs as a list and {most:,} as runs, "
                f"not {count:,}",
                "TOO_MANY_IDS",
            )

    @rpc("create", lambda request: f"schemas/{request.name}")
    def CreateSchema(self, request: pb.CreateSchemaRequest, call: Call) -> pb.CreateSchemaResponse:
        if request.above > 0:
            self._layout.require_passed(request.above, self._renewer.now_ms())
        self._schemas.create(request.name, max(request.above, 0))
        return pb.CreateSchemaResponse()

    @rpc_within("schemas/")
    def ListSchemas(self, request: pb.ListSchemasRequest, call: Call) -> pb.ListSchemasResponse:
        visible = (
            pb.IdSchema(name=name, above=above)
            for name, above in self._schemas.all()
            if name > request.page_token and call.may("describe", f"schemas/{name}")
        )
        page, token = take_page(visible, request.page_size, PAGE_SIZE, lambda schema: schema.name)
        return pb.ListSchemasResponse(schemas=page, next_page_token=token)

    @rpc("delete", lambda request: f"schemas/{request.name}")
    def DeleteSchema(self, request: pb.DeleteSchemaRequest, call: Call) -> pb.DeleteSchemaResponse:
        self._schemas.delete(request.name)
        return pb.DeleteSchemaResponse()

    @rpc_within("")
    def GetLayout(self, request: pb.GetLayoutRequest, call: Call) -> pb.GetLayoutResponse:
        return pb.GetLayoutResponse(**asdict(self._layout), most_per_call=self._layout.most_per_call)

    @rpc("describe", "cluster")
    def GetIdStatus(self, request: pb.GetIdStatusRequest, call: Call) -> pb.GetIdStatusResponse:
        ledger, now_ms = self._renewer.snapshot.ledger, self._renewer.now_ms()
        return pb.GetIdStatusResponse(
            instances=self._instances(),
            namespaces=self._layout.namespaces,
            quarantined=[
                pb.QuarantinedNamespace(
                    namespace=namespace, owner=ledger.owners[namespace], remaining_s=(ceiling.ms - now_ms) / 1000
                )
                for namespace, ceiling in enumerate(ledger.ceilings)
                if ledger.state(namespace, now_ms) is State.QUARANTINED
            ],
            answered_by=self._host.instance,
            age_s=time.monotonic() - self._renewer.read_at_s,
            problem=self._renewer.problem,
        )

    def _instances(self) -> list[pb.IdInstance]:
        (ledger, _, live), now_ms = self._renewer.snapshot, self._renewer.now_ms()
        instances = []
        for name in {**ledger.members, **live}:
            owned = ledger.owned_by(name)
            held = [namespace for namespace in owned if ledger.state(namespace, now_ms) is State.HELD]
            instances.append(
                pb.IdInstance(
                    name=name,
                    address=live.get(name, ""),
                    state="dead" if name not in live else "serving" if held else "waiting",
                    leader=name == ledger.leader(live),
                    namespaces=owned,
                    held=held,
                    reserve_s=max((ledger.ceilings[namespace].ms - now_ms for namespace in held), default=0) / 1000,
                )
            )
        return instances
