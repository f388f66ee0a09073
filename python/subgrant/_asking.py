"""Calling a user's `on_ask`, which may be sync or async, from either kind of caller."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable

from subgrant._native import Approval

Reply = bool | None
OnAsk = Callable[[Approval], Reply | Awaitable[Reply]]
Answer = tuple[bool, str]

_log = logging.getLogger("subgrant")


class Asker:
    """`True` approves, `False` rejects, and anything else, or an error, leaves the call held."""

    def __init__(self, on_ask: OnAsk) -> None:
        self._on_ask = on_ask

    def ask(self, approval: Approval) -> Answer | None:
        import asyncio
        import contextvars
        from concurrent.futures import ThreadPoolExecutor

        try:
            reply = self._on_ask(approval)
            if inspect.isawaitable(reply):
                # On a thread of its own, since this one may already be running an event loop.
                with ThreadPoolExecutor(1) as pool:
                    context = contextvars.copy_context()
                    waiting = _settled(reply)
                    reply = pool.submit(lambda: context.run(asyncio.run, waiting)).result()
        except Exception:
            _log.exception("on_ask failed, so the call stays held")
            return None
        return _answer(reply)

    async def ask_async(self, approval: Approval) -> Answer | None:
        import asyncio

        try:
            return _answer(await _settled(await asyncio.to_thread(self._on_ask, approval)))
        except Exception:
            _log.exception("on_ask failed, so the call stays held")
            return None


async def _settled(reply: Reply | Awaitable[Reply]) -> Reply:
    return await reply if inspect.isawaitable(reply) else reply


def _answer(reply: object) -> Answer | None:
    return (reply, "on_ask") if isinstance(reply, bool) else None
