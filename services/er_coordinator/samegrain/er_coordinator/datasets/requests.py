"""Request ids: a repeated write changes nothing, and gets its first answer."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from samegrain.datasets.storage.sql import Receipt
from samegrain.er_coordinator.jobs.submission import request_key
from samegrain.errors import InvalidInput
from samegrain.rpc.service import Call

if TYPE_CHECKING:
    from samegrain.datasets.matcher import Matcher

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class RequestId(Generic[Answer]):
    key: str
    digest: str
    """Of the request with its id, which is not stored, so that it confirms no guess at a record's values."""
    store: Callable[[Answer], bytes]
    """What to keep of an answer. It must leave out the values and ids of records."""
    revive: Callable[[bytes, "Matcher"], Answer]

    def receipt(self, answer: Answer) -> Receipt:
        return Receipt(self.key, self.digest, self.store(answer))

    def repeated(self, earlier: Receipt, matcher: "Matcher") -> Answer:
        if earlier.digest != self.digest:
            raise InvalidInput("This request id was used for another request. Take a new one.", "REQUEST_ID_REUSED")
        return self.revive(earlier.answer, matcher)


def request_id(
    request: Any,
    call: Call,
    revive: Callable[[bytes, "Matcher"], Answer],
    store: Callable[[Any], bytes] = lambda answer: answer.SerializeToString(),
) -> RequestId[Answer] | None:
    if not (key := request_key(call.principal, request.request_id)):
        return None
    content = request.DESCRIPTOR.name.encode() + request.SerializeToString(deterministic=True)
    return RequestId(key, hashlib.sha256(content).hexdigest(), store, revive)
