"""Allow and deny rules, and the decision that a set of them gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

from samegrain.errors import InvalidInput

Action = Literal["create", "update", "delete", "describe", "read", "generate", "route", "match", "work"]

CHANGES = frozenset({"create", "update", "delete"})
GRANTABLE = tuple(action for action in get_args(Action) if action != "work")
KINDS = ("schemas", "maps", "jobs", "datasets", "cluster", "rules")
MAX_PATTERN_CHARS = 512


def _matches(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


@dataclass(frozen=True, order=True)
class Rule:
    """Each of principal, action and resource is a name, or a prefix followed by `*`."""

    principal: str
    action: str
    resource: str
    deny: bool = False

    def check(self) -> None:
        """Refuse a rule that could never apply: a misspelt deny would silently protect nothing."""
        for part, pattern in (("principal", self.principal), ("action", self.action), ("resource", self.resource)):
            if not 0 < len(pattern) <= MAX_PATTERN_CHARS or "*" in pattern[:-1]:
                raise InvalidInput(
                    f"a rule's {part} is 1 to {MAX_PATTERN_CHARS} characters, with * only at the end", "INVALID_RULE"
                )
        if not any(_matches(self.action, action) for action in GRANTABLE):
            raise InvalidInput(f"unknown action {self.action!r}: use {', '.join(GRANTABLE)} or *", "INVALID_RULE")
        if not any(self.reaches(f"{kind}/") for kind in KINDS):
            raise InvalidInput(
                f"unknown resource {self.resource!r}: start with one of {', '.join(KINDS)}, as in schemas/shop",
                "INVALID_RULE",
            )

    def covers(self, resource: str) -> bool:
        """A kind covers its members and a member its parts: `schemas/shop` covers that schema's sequences."""
        if self.resource.endswith("*"):
            return f"{resource}/".startswith(self.resource[:-1])
        return resource == self.resource or (self.resource.count("/") < 2 and resource.startswith(f"{self.resource}/"))

    def reaches(self, prefix: str) -> bool:
        """Whether it covers anything under `prefix`."""
        return self.covers(prefix) or self.resource.startswith(prefix)


class Rules:
    """An immutable set of rules. Deny wins, and no rule means no."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.all = sorted(rules)
        self._of = lru_cache(maxsize=4096)(self._select)

    def _select(self, principal: str, action: str | None) -> list[Rule]:
        return [
            rule
            for rule in self.all
            if _matches(rule.principal, principal) and (action is None or _matches(rule.action, action))
        ]

    def allow(self, principal: str, action: str, resource: str, owner: str | None = None) -> bool:
        allowed = principal == owner
        for rule in self._of(principal, action):
            if rule.covers(resource):
                if rule.deny:
                    return False
                allowed = True
        return allowed

    def allow_within(self, principal: str, prefix: str) -> bool:
        return any(not rule.deny and rule.reaches(prefix) for rule in self._of(principal, None))
