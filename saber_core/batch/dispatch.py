"""Shares jobs among servers, keeping each busy and going on without any that dies."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Generic, TypeVar

from .client import AsyncClient, ServerLostError

Item = TypeVar("Item")

# One job runs while the next waits in the server's queue, so transfers never leave the server idle.
LANES = 2


class Dispatcher(Generic[Item]):
    """`work` handles its own failures, except `ServerLostError`, on which the item goes to another server."""

    def __init__(
        self,
        items: Iterable[Item],
        servers: Sequence[AsyncClient],
        work: Callable[[AsyncClient, Item], Awaitable[None]],
        on_lost: Callable[[ServerLostError], object],
    ) -> None:
        self._waiting = deque(items)
        self._live = set(servers)
        self._held = dict.fromkeys(servers, 0)
        self._work, self._on_lost = work, on_lost
        self._changed = asyncio.Condition()

    async def run(self) -> list[Item]:
        """Returns the items that were left when the last server died."""
        await asyncio.gather(*map(self._lane, list(self._held) * LANES))
        return list(self._waiting)

    async def _lane(self, server: AsyncClient) -> None:
        while (item := await self._take(server)) is not None:
            try:
                await self._work(server, item)
            except ServerLostError as error:
                self._waiting.appendleft(item)
                if server in self._live:
                    self._live.remove(server)
                    self._on_lost(error)
            async with self._changed:
                self._held[server] -= 1
                self._changed.notify_all()

    async def _take(self, server: AsyncClient) -> Item | None:
        async with self._changed:
            # An idle lane stays while any job is out, since that job's server may yet die.
            while server in self._live and (self._waiting or any(self._held.values())):
                # The last few jobs go to whichever server is free first, rather than wait behind a running one.
                if self._waiting and (not self._held[server] or len(self._waiting) >= len(self._live)):
                    self._held[server] += 1
                    return self._waiting.popleft()
                await self._changed.wait()
        return None
