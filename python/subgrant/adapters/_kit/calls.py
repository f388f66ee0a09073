"""Deciding a tool call, and recording how its body ends."""

from __future__ import annotations

from collections.abc import (
    Awaitable,
    Callable,
    Mapping,
)
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from subgrant._native import Guard, Permit
from subgrant._remote import record_soon
from subgrant._tool import running
from subgrant.adapters._kit.agents import Agents

T = TypeVar("T")
Args = Mapping[str, Any] | None


class Kit(Agents):
    def call(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        body: Callable[[], T],
        refuse: Callable[[str], T],
        *,
        call_id: str | None = None,
        defaults: Args = None,
    ) -> T:
        """Admit, run and finish one call. `refuse` makes, or raises, the failed tool result."""
        permit = self.admit(guard, tool, args, call_id, defaults=defaults)
        if not permit:
            return refuse(self.refusal(permit))
        with self.running(permit), self.acting(guard):
            return body()

    async def call_async(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        body: Callable[[], Awaitable[T]],
        refuse: Callable[[str], T],
        *,
        call_id: str | None = None,
        defaults: Args = None,
    ) -> T:
        permit = await self.admit_async(guard, tool, args, call_id, defaults=defaults)
        if not permit:
            return refuse(self.refusal(permit))
        with self.running(permit), self.acting(guard):
            return await body()

    def admit(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        call_id: str | None = None,
        *,
        defaults: Args = None,
        capture: str = "wrapper_sync",
    ) -> Permit:
        """Decide a call. Under `framework_post_hook`, calls that share an id share a charge."""
        self._flag_unguarded(guard)
        options = {"defaults": defaults, "capture": capture, "adapter": self._adapter}
        return self.gate._admit(guard, tool, args, call_id=call_id, **options)

    async def admit_async(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        call_id: str | None = None,
        *,
        defaults: Args = None,
        capture: str = "wrapper_async",
    ) -> Permit:
        self._flag_unguarded(guard)
        options = {"defaults": defaults, "capture": capture, "adapter": self._adapter}
        return await self.gate._admit_async(guard, tool, args, call_id=call_id, **options)

    def running(self, permit: Permit) -> AbstractContextManager[None]:
        """Bracket an allowed body, and record how it ends."""
        return running(self.gate, permit, self._pauses, self._returns)

    def finish(
        self, permit: Permit, error: BaseException | str | None = None, *, state: str | None = None
    ) -> None:
        """Record a body's end from an after hook. A failing store is logged, not raised."""
        record_soon(self.gate._root, permit.finish, error, state=state)

    def pause(self, permit: Permit) -> None:
        """Let an allowed call be admitted again, nearer to its body, without a second charge."""
        record_soon(self.gate._root, permit.pause)

    @staticmethod
    def pending(permit: Permit) -> dict[str, Any] | None:
        """What to show in the framework's own pause, if the call awaits a person's answer."""
        approval = permit._approval() if permit.approval_id else None
        is_pending = approval is not None and approval.status == "pending"
        return {"subgrant_approval": approval.to_dict()} if approval and is_pending else None

    def may_hold(self, tool: str) -> bool:
        """Whether the policy can hold a call of this tool for a person."""
        return tool in self.gate._kernel.asking_tools


def schema_defaults(schema: Mapping[str, Any] | None) -> dict[str, Any]:
    """The defaults that a tool's JSON Schema gives its arguments."""
    properties = (schema or {}).get("properties") or {}
    described = ((name, each) for name, each in properties.items() if isinstance(each, Mapping))
    return {name: each["default"] for name, each in described if "default" in each}
