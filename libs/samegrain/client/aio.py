"""The client for asyncio: the blocking client's calls, run in threads."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Self

from samegrain.client.client import Client
from samegrain.client.ids.sequence import AsyncSequence, Sequence
from samegrain.rpc.transport import abandoned

MAX_THREADS = 64
"""Calls at once. The loop's own few threads would soon all be waiting for jobs."""
WIND_UP_S = 2.0
_END = object()


async def _in_thread(pool: Executor, function: Callable[..., Any], *args: Any, wind_up_s: float = 0) -> Any:
    """When the task is cancelled, so are the call's streams, and it has `wind_up_s` to clear up."""
    context, signal = contextvars.copy_context(), Future[None]()
    context.run(abandoned.set, signal)
    running = pool.submit(context.run, function, *args)
    try:
        return await asyncio.wrap_future(running)
    except asyncio.CancelledError:
        signal.cancel()
        if wind_up_s:
            ended = asyncio.gather(asyncio.wrap_future(running), return_exceptions=True)
            await asyncio.wait([ended], timeout=wind_up_s)
        raise


class _Awaited:
    """Has the methods of a blocking object, as coroutine functions."""

    def __init__(self, blocking: object, pool: Executor) -> None:
        self._blocking, self._pool = blocking, pool

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._blocking, name)
        if not callable(found):
            return _Awaited(found, self._pool) if isinstance(self._blocking, Client) else found
        # These cancel their job, which must be done before the task goes on to close the client.
        wind_up_s = WIND_UP_S if name in ("dedupe", "link", "lookup", "explain") else 0

        @wraps(found)
        async def call(*args: Any, **kwargs: Any) -> Any:
            answer = await _in_thread(self._pool, partial(found, *args, **kwargs), wind_up_s=wind_up_s)
            if isinstance(answer, Sequence):
                return AsyncSequence(answer, self._pool)
            return self._each(answer) if isinstance(answer, Generator) else answer

        return call

    async def _each(self, items: Iterator[Any]) -> AsyncIterator[Any]:
        while (item := await _in_thread(self._pool, next, items, _END)) is not _END:
            yield item


class AsyncClient(_Awaited):
    """Await every call of the client and its parts. A shard map routes from memory, so its methods stay plain."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, ThreadPoolExecutor(MAX_THREADS, "samegrain"))
        self._client = client

    async def close(self) -> None:
        """Calls in progress end with an error. It runs outside their thread pool, which may be full."""
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
