"""Authorizes each call: by the fixed service identities first, then by the rules."""

import math
import secrets
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import grpc

from samegrain.errors import PermissionDenied, SamegrainError, Unavailable
from samegrain.rpc.auth import identity, tokens
from samegrain.rpc.auth.rules import CHANGES, Action, Rules
from samegrain.rpc.client.grpc_transport import DRAINING
from samegrain.rpc.context import REQUEST_ID_HEADER
from samegrain.rpc.service import Call, Needs

if TYPE_CHECKING:
    from samegrain.rpc.telemetry.tracing import Span

PRINCIPAL_HEADER = "samegrain-principal-bin"
MAX_QUOTED_CHARS = 300


class Authorizer:
    """Without TLS callers cannot be told apart: whoever has the token, if there is one, may do everything."""

    def __init__(
        self, secure: bool, superusers: Collection[str], rules: Callable[[], Rules], token: tokens.ServerToken | None
    ) -> None:
        """`rules` raises when the copy in memory is too old to trust."""
        self.secure, self.token, self.closing = secure, token, False
        self._unrestricted = identity.TRUSTED | set(superusers)
        self._rules = rules

    def allows(self, principal: str, action: Action | None, resource: str, owner: str | None) -> bool:
        """With no action: whether the principal may do anything under the prefix `resource`."""
        if not self.secure:
            return True
        if action == "work" or principal == identity.WORKER:
            return action == "work" and principal == identity.WORKER
        if principal in self._unrestricted:
            return True
        if action is None:
            return self._rules().allow_within(principal, resource)
        return self._rules().allow(principal, action, resource, owner)


class AuthorizedCall(Call):
    principal = identity.ANONYMOUS
    span: "Span | None" = None
    details: Mapping[str, object] = {}
    _request_id = ""
    _expires_s = math.inf

    def __init__(self, authorizer: Authorizer, context: grpc.ServicerContext) -> None:
        self._authorizer, self.context = authorizer, context
        self.metadata: dict[str, Any] = dict(context.invocation_metadata())
        self.required: dict[tuple[Action | None, str], str | None] = {}

    def authenticate(self) -> None:
        if token := self._authorizer.token:
            token.check(self.metadata.get(tokens.HEADER, ""))
        if not self._authorizer.secure:
            return
        self.principal, self._expires_s = identity.authenticate(self.context)
        if (forwarded := self.metadata.get(PRINCIPAL_HEADER)) is not None:
            if self.principal not in identity.TRUSTED:
                raise PermissionDenied("only a Samegrain service may call in another's name", "NOT_A_FORWARDER")
            self.principal = forwarded.decode()

    @property
    def request_id(self) -> str:
        if not self._request_id:
            self._request_id = self.metadata.get(REQUEST_ID_HEADER, "")[:64] or secrets.token_hex(8)
        return self._request_id

    def propagated_headers(self) -> Mapping[str, str]:
        return {REQUEST_ID_HEADER: self.request_id, **(self.span.propagated_headers() if self.span else {})}

    def may(self, action: Action, resource: str, owner: str | None = None) -> bool:
        return self._authorizer.allows(self.principal, action, resource, owner)

    def require(self, action: Action | None, resource: str, owner: str | None = None) -> None:
        self.required[action, resource] = owner
        if not self._authorizer.allows(self.principal, action, resource, owner):
            what = f"{action} {resource[:MAX_QUOTED_CHARS]}" if action else f"do anything under {resource}*"
            raise PermissionDenied(f"{self.principal} may not {what}: see `samegrain acl allow`")

    def note(self, **details: object) -> None:
        self.details = {**self.details, **details}

    def admit(self, needs: Needs, request: object) -> None:
        self.require(needs.action, needs.resource if isinstance(needs.resource, str) else needs.resource(request))

    def changes(self) -> list[str]:
        return [f"{action} {resource[:MAX_QUOTED_CHARS]}" for action, resource in self.required if action in CHANGES]

    def confirm(self) -> None:
        """Raise if a stream may no longer go on."""
        if self.interruption:
            raise self.interruption
        identity.check_expiry(self._expires_s)
        for (action, resource), owner in list(self.required.items()):
            self.require(action, resource, owner)

    def active(self) -> bool:
        try:
            if self._authorizer.closing:
                raise Unavailable("this instance is shutting down: call again", DRAINING)
            self.confirm()
        except SamegrainError as error:
            self.interruption = error
            return False
        return self.context.is_active()
