"""The client for asyncio: the blocking client's calls, run in threads."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from functools import wraps
from typing import Any, Self

from samegrain.client.client import Client
from samegrain.client.ids_sequence import AsyncSequence, Sequence

_END = object()


class _Awaited:
    """Has the methods of a blocking object, as coroutine functions."""

    def __init__(self, blocking: object) -> None:
        self._blocking = blocking

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._blocking, name)
        if not callable(found):
            return _Awaited(found) if isinstance(self._blocking, Client) else found

        @wraps(found)
        async def call(*args: Any, **kwargs: Any) -> Any:
            answer = await asyncio.to_thread(found, *args, **kwargs)
            if isinstance(answer, Sequence):
                return AsyncSequence(answer)
            return _each(answer) if isinstance(answer, Generator) else answer

        return call


async def _each(items: Iterator[Any]) -> AsyncIterator[Any]:
    while (item := await asyncio.to_thread(next, items, _END)) is not _END:
        yield item


class AsyncClient(_Awaited):
    """Await every call of the client and its parts. A shard map routes from memory, so its methods stay plain."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
