"""One GenerateStream for many asyncio tasks. The requests that are waiting leave in one message."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from samegrain.proto.v1 import ids_pb2 as pb

MAX_REQUESTS = 50  # in one message; they fit, even with the longest names
MAX_UNANSWERED_MESSAGES = 2
"""Without a bound each request would leave alone, and the messages would queue at the server."""

_Unsent = asyncio.Queue[pb.GenerateRequest | None]


class SharedStream:
    """When the stream ends, every unanswered call raises its error, and the next call opens another."""

    def __init__(self, open_stream: Callable[[AsyncIterator[pb.GenerateStreamRequest]], Any]) -> None:
        self._open = open_stream
        self._reader: asyncio.Task[None] | None = None
        self._unanswered: deque[asyncio.Future[pb.GenerateResponse]] = deque()

    def generate(self, request: pb.GenerateRequest) -> asyncio.Future[pb.GenerateResponse]:
        if self._reader is None:
            self._unsent: _Unsent = asyncio.Queue()
            window = asyncio.Semaphore(MAX_UNANSWERED_MESSAGES)
            self._reader = asyncio.create_task(self._read(self._open(_messages(self._unsent, window)), window))
        self._unsent.put_nowait(request)
        self._unanswered.append(answer := asyncio.get_running_loop().create_future())
        return answer

    async def _read(self, stream: Any, window: asyncio.Semaphore) -> None:
        try:
            async for reply in stream:
                window.release()
                for response in reply.responses:
                    if not (answer := self._unanswered.popleft()).cancelled():
                        answer.set_result(response)
        except grpc.RpcError as failure:
            for answer in self._unanswered:
                if not answer.cancelled():
                    answer.set_exception(failure)
        # gRPC goes on waiting for the next message of a stream that has ended, until `_messages` returns.
        self._unsent.put_nowait(None)
        window.release()
        self._reader, self._unanswered = None, deque()


async def _messages(unsent: _Unsent, window: asyncio.Semaphore) -> AsyncIterator[pb.GenerateStreamRequest]:
    while True:
        await window.acquire()
        first = await unsent.get()
        waiting = [first, *(unsent.get_nowait() for _ in range(min(unsent.qsize(), MAX_REQUESTS - 1)))]
        if waiting[-1] is None:
            return
        yield pb.GenerateStreamRequest(requests=filter(None, waiting))
