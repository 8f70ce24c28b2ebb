"""Shares jobs among servers, keeping each busy and waiting a while for any that stops answering."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence

from .client import AsyncClient, ServerLostError

# One job runs while the next waits in the server's queue, so transfers never leave the server idle.
LANES = 2


class Dispatcher[Item]:
    """`work` handles its own failures, except `ServerLostError`, on which the item waits for any server.

    `on_lost` returns whether the server has come back. Meanwhile the others go on.
    """

    def __init__(
        self,
        items: Iterable[Item],
        servers: Sequence[AsyncClient],
        work: Callable[[AsyncClient, Item], Awaitable[None]],
        on_lost: Callable[[AsyncClient, ServerLostError], Awaitable[bool]],
    ) -> None:
        self._waiting = deque(items)
        self._live = set(servers)
        self._held = dict.fromkeys(servers, 0)
        self._work, self._on_lost = work, on_lost
        self._changed = asyncio.Condition()
        self._awaited: dict[AsyncClient, asyncio.Task[None]] = {}

    async def run(self) -> list[Item]:
        """Returns the items that were left when the last server died."""
        await asyncio.gather(*map(self._lane, list(self._held) * LANES))
        for task in self._awaited.values():
            task.cancel()
        return list(self._waiting)

    async def _lane(self, server: AsyncClient) -> None:
        while (item := await self._take(server)) is not None:
            try:
                await self._work(server, item)
            except ServerLostError as error:
                self._waiting.appendleft(item)
                if server in self._live:
                    self._live.remove(server)
                    self._awaited[server] = asyncio.create_task(self._await(server, error))
            async with self._changed:
                self._held[server] -= 1
                self._changed.notify_all()

    async def _await(self, server: AsyncClient, error: ServerLostError) -> None:
        is_back = await self._on_lost(server, error)
        async with self._changed:
            del self._awaited[server]
            if is_back:
                self._live.add(server)
            self._changed.notify_all()

    async def _take(self, server: AsyncClient) -> Item | None:
        async with self._changed:
            # An idle lane stays while any job is out, since that job's server may yet die.
            while (server in self._live or server in self._awaited) and (self._waiting or any(self._held.values())):
                # The last few jobs go to whichever server is free first, rather than wait behind a running one.
                has_room = not self._held[server] or len(self._waiting) >= len(self._live)
                if self._waiting and server in self._live and has_room:
                    self._held[server] += 1
                    return self._waiting.popleft()
                await self._changed.wait()
        return None
