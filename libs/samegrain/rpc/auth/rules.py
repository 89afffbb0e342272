"""Allow and deny rules, and the decision that a set of them gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

from samegrain.errors import InvalidInput

Action = Literal[
    "create", "update", "delete", "describe", "read", "generate", "route", "match", "resolve", "erase", "work"
]

CHANGES = frozenset({"create", "update", "delete", "resolve", "erase"})
GRANTABLE = tuple(action for action in get_args(Action) if action != "work")
ACTIONS: dict[str, tuple[Action, ...]] = {
    "schemas/S": ("create", "delete", "describe"),
    "schemas/S/sequences/Q": ("generate",),
    "maps/M": ("create", "update", "delete", "describe", "route"),
    "jobs": ("create",),
    "jobs/J": ("describe", "read", "update", "delete"),
    "datasets/D": ("create", "update", "delete", "describe", "read", "match", "resolve", "erase"),
    "connections/C": ("read", "update"),
    "cluster": ("describe",),
    "rules": ("create", "delete", "describe"),
}
"""All that a handler may ask for, by the form of the resource. A capital stands for any name."""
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
            if not 0 < len(pattern) <= MAX_PATTERN_CHARS or "*" in pattern[:-1] or not pattern.isprintable():
                raise InvalidInput(
                    f"a rule's {part} is 1 to {MAX_PATTERN_CHARS} printable characters, with * only at the end",
                    "INVALID_RULE",
                )
        possible = dict.fromkeys(action for form in ACTIONS if self._fits(form) for action in ACTIONS[form])
        if not possible:
            raise InvalidInput(f"{self.resource!r} names no resource: use {', '.join(ACTIONS)}", "INVALID_RULE")
        if not any(_matches(self.action, action) for action in possible):
            raise InvalidInput(
                f"there is no action {self.action!r} on {self.resource}: use {', '.join(possible)} or *", "INVALID_RULE"
            )

    def _fits(self, form: str) -> bool:
        """Whether it covers some resource of this form: if any, then the one with its own names filled in."""
        names = dict(enumerate(self.resource.split("/", 3)))
        parts = [names.get(at) or part if part.isupper() else part for at, part in enumerate(form.split("/"))]
        return self.covers("/".join(parts))

    def concerns(self, action: str) -> bool:
        """Whoever may update may resolve, and whoever may not update may not erase."""
        within_update = action == "resolve" or (action == "erase" and self.deny)
        return _matches(self.action, action) or (within_update and _matches(self.action, "update"))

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
        self.allow_within = lru_cache(maxsize=4096)(self._allow_within)

    def _select(self, principal: str, action: str | None) -> list[Rule]:
        return [
            rule
            for rule in self.all
            if _matches(rule.principal, principal) and (action is None or rule.concerns(action))
        ]

    def allow(self, principal: str, action: str, resource: str, owner: str | None = None) -> bool:
        allowed = principal == owner
        for rule in self._of(principal, action):
            if rule.covers(resource):
                if rule.deny:
                    return False
                allowed = True
        return allowed

    def _allow_within(self, principal: str, prefix: str) -> bool:
        return any(not rule.deny and rule.reaches(prefix) for rule in self._of(principal, None))
