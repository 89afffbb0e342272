"""Rules, schemas and maps that are declared in a chart's values.

Each is created once, and the store remembers that it was. So a later run does not bring back what someone has since
deleted, nor reset what they have changed.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from pydantic import BaseModel

from samegrain.client import Client
from samegrain.errors import AlreadyExists, InvalidInput, NotFound
from samegrain.rpc.auth.rules import Rule
from samegrain.store import Store, decode, encode

PREFIX = "declared/"


class Schema(BaseModel, extra="forbid"):
    name: str
    above: int = 0


class Map(BaseModel, extra="allow"):
    """Its other keys are the arguments of `Router.create`."""

    name: str


class Declarations(BaseModel, extra="forbid"):
    rules: list[Rule] = []
    schemas: list[Schema] = []
    maps: list[Map] = []


def apply(declared: Declarations, sg: Client, store: Store) -> Iterator[str]:
    """Yields a line for each change. A rule that is no longer declared is deleted; a schema or a map never is."""
    for rule in declared.rules:
        rule.check()
    rules = {f"{PREFIX}rules/{json.dumps(asdict(rule))}": rule for rule in declared.rules}
    schemas = {f"{PREFIX}schemas/{schema.name}": schema for schema in declared.schemas}
    maps = {f"{PREFIX}maps/{shard_map.name}": shard_map for shard_map in declared.maps}
    done = store.range(PREFIX).entries
    withdrawn = {key: decode(entry) for key, entry in done.items() if key not in {*rules, *schemas, *maps}}

    def once(key: str, create: Callable[[], object], **record: Any) -> Iterator[str]:
        if key not in done:
            with suppress(AlreadyExists):
                create()
            store.put(key, encode(record))
            yield f"declared {key.removeprefix(PREFIX)}"

    # What narrows access goes first, so that at no moment is more allowed than both before and after.
    for denies in (True, False):
        for key, rule in rules.items():
            if rule.deny == denies:
                add = sg.acl.deny if rule.deny else sg.acl.allow
                yield from once(key, partial(add, rule.principal, rule.action, rule.resource), rule=asdict(rule))
        for key, record in withdrawn.items():
            if "rule" in record and record["rule"]["deny"] != denies:
                with suppress(NotFound):
                    sg.acl.delete(**record["rule"])
                    yield f"revoked {key.removeprefix(PREFIX)}"
    for key in withdrawn:
        store.delete(key)
    for key, schema in schemas.items():
        yield from once(key, partial(sg.ids.create_schema, schema.name, schema.above))
    for key, shard_map in maps.items():
        yield from once(key, partial(_create_map, sg, shard_map))


def _create_map(sg: Client, declared: Map) -> None:
    try:
        sg.router.create(**declared.model_dump())
    except TypeError as error:
        raise InvalidInput(f"the map {declared.name} has an option that is not understood: {error}") from None
