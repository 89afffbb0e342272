"""The handlers of AccessService, and the watch cache of the rules."""

import hashlib
from dataclasses import asdict, fields

from samegrain.errors import LimitExceeded, NotFound, Unavailable
from samegrain.proto.v1 import access_pb2 as pb
from samegrain.rpc.auth.rules import Rule, Rules
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Service, rpc
from samegrain.store import Delete, Snapshot, Store, Unchanged, WatchCache, decode, encode

PREFIX = "rules/"
MAX_RULES = 10_000
PAGE_RULES = 1000


def _rule(message: pb.Rule) -> Rule:
    return Rule(message.principal, message.action, message.resource, message.deny)


def _key(rule: Rule) -> str:
    return PREFIX + hashlib.sha256(repr(tuple(asdict(rule).values())).encode()).hexdigest()[:32]


class AccessService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["AccessService"]

    def __init__(self, store: Store, max_age_s: float = 60) -> None:
        self._store, self._max_age_s = store, max_age_s
        self._by_key: dict[str, Rule] = {}

    def start(self) -> None:
        self._cache = WatchCache(self._store, PREFIX, self._load)

    def stop(self) -> None:
        self._cache.close()

    def _load(self, snapshot: Snapshot, changed: set[str]) -> None:
        by_key = {key: rule for key, rule in self._by_key.items() if key not in changed}
        for key in changed & snapshot.entries.keys():
            document = decode(snapshot.entries[key])
            by_key[key] = Rule(*(document[field.name] for field in fields(Rule)))
        self._by_key, self._rules = by_key, Rules(by_key.values())

    def rules(self) -> Rules:
        """From memory. An instance that may have missed a revocation for too long refuses instead."""
        if self._cache.age_s() > self._max_age_s:
            raise Unavailable(
                f"this instance has not reached the store for {self._max_age_s:g} s, so it cannot check access",
                "RULES_STALE",
            )
        return self._rules

    @rpc("create", "rules")
    def CreateRule(self, request: pb.CreateRuleRequest, call: Call) -> pb.CreateRuleResponse:
        rule = _rule(request.rule)
        rule.check()
        call.note(rule=asdict(rule))
        if len(self._by_key) >= MAX_RULES and _key(rule) not in self._by_key:
            raise LimitExceeded(f"there are already {MAX_RULES:,} rules: replace some with prefixes", "TOO_MANY_RULES")
        self._store.put(_key(rule), encode(asdict(rule)))
        self._cache.refresh()
        return pb.CreateRuleResponse()

    @rpc("delete", "rules")
    def DeleteRule(self, request: pb.DeleteRuleRequest, call: Call) -> pb.DeleteRuleResponse:
        rule = _rule(request.rule)
        rule.check()
        call.note(rule=asdict(rule))
        entry = self._store.get(_key(rule))
        if not entry or not self._store.transact([Unchanged(entry.key, entry.revision)], [Delete(entry.key)]):
            kind = "deny" if rule.deny else "allow"
            raise NotFound(f"there is no such {kind} rule: see `samegrain acl list`", "UNKNOWN_RULE")
        self._cache.refresh()
        return pb.DeleteRuleResponse()

    @rpc("describe", "rules")
    def ListRules(self, request: pb.ListRulesRequest, call: Call) -> pb.ListRulesResponse:
        self._cache.refresh()
        by_key = self._by_key
        keys, token = take_page(
            sorted(key for key in by_key if key > request.page_token), request.page_size, PAGE_RULES
        )
        return pb.ListRulesResponse(rules=[pb.Rule(**asdict(by_key[key])) for key in keys], next_page_token=token)
