"""`sg.acl`: who may do what."""

from samegrain.proto.v1 import access_pb2 as pb
from samegrain.proto.v1.access_pb2_grpc import AccessServiceStub
from samegrain.rpc.auth.rules import Rule
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport


class Access:
    """Principal, action and resource are each a name, or a prefix followed by `*`."""

    def __init__(self, transport: Transport) -> None:
        self._stub = transport.stub(AccessServiceStub)

    def allow(self, principal: str, action: str, resource: str) -> None:
        """Add an allow rule."""
        self._stub.CreateRule(pb.CreateRuleRequest(rule=_message(principal, action, resource, False)))

    def deny(self, principal: str, action: str, resource: str) -> None:
        """Add a deny rule, which overrides every allow."""
        self._stub.CreateRule(pb.CreateRuleRequest(rule=_message(principal, action, resource, True)))

    def delete(self, principal: str, action: str, resource: str, *, deny: bool = False) -> None:
        """Delete the allow rule, or with `deny` the deny rule."""
        self._stub.DeleteRule(pb.DeleteRuleRequest(rule=_message(principal, action, resource, deny)))

    def rules(self) -> list[Rule]:
        """Every rule, in order."""
        pages = all_pages(self._stub.ListRules, pb.ListRulesRequest())
        return sorted(Rule(r.principal, r.action, r.resource, r.deny) for page in pages for r in page.rules)


def _message(principal: str, action: str, resource: str, deny: bool) -> pb.Rule:
    return pb.Rule(principal=principal, action=action, resource=resource, deny=deny)
