"""A CAMEL `FunctionTool` that decides each call."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from camel.toolkits import AgentToolkit, FunctionTool

from subgrant._native import Permit
from subgrant._tool import defaults_of
from subgrant.adapters._kit import Kit, schema_defaults
from subgrant.adapters._kit.turns import Turn

# These only start, poll and stop sub-agents, and each start is a hand-off.
_DELEGATING = ("agent_run_subagent", "agent_get_task_output", "agent_stop_task")


class Stop(BaseException):
    """Carries a refusal up to `step`, past CAMEL's handlers for `Exception`."""

    def __init__(self, refusal: Exception) -> None:
        self.refusal = refusal


class CheckedTool(FunctionTool):  # type: ignore[misc,unused-ignore]
    """It keeps the inner tool's `func`, from which CAMEL clones a toolkit for each session."""

    def __init__(self, kit: Kit, inner: Any) -> None:
        vars(self).update(vars(inner))
        self._kit = kit
        self._inner = inner
        self._defaults = defaults_of(inspect.signature(inner.func))
        is_toolkit = isinstance(getattr(inner.func, "__self__", None), AgentToolkit)
        self._delegates = is_toolkit and inner.func.__name__ in _DELEGATING
        if hasattr(inner.func, "async_call"):
            # An MCP function's signature has None where its server has a default.
            self._defaults |= schema_defaults(self.openai_tool_schema["function"].get("parameters"))
            # `astep` prefers an MCP function's `async_call` to the tool's own.
            self.func = functools.wraps(inner.func)(functools.partial(inner.func))
            vars(self.func).update(async_call=self.async_call, checked_tool=inner)

    @classmethod
    def of(cls, kit: Kit, tool: Any) -> CheckedTool:
        if isinstance(tool, cls):
            return tool if tool._kit is kit else cls(kit, tool._inner)
        # The clone of an MCP tool holds the original's check, which must not run as well.
        return cls(kit, getattr(tool.func, "checked_tool", tool))

    def __call__(self, /, **args: Any) -> Any:
        with self._running(None if self._delegates else self._kit.admit(**self._request(args))):
            return self._inner(**args)

    async def async_call(self, /, **args: Any) -> Any:
        permit = None if self._delegates else await self._kit.admit_async(**self._request(args))
        with self._running(permit):
            if hasattr(self._inner.func, "async_call"):
                return await self._inner.func.async_call(**args)
            if self._inner.is_async or type(self._inner) is not FunctionTool:
                return await self._inner.async_call(**args)
            # Its own `async_call` would lose the context, and so the run of any sub-agent.
            return await asyncio.to_thread(self._inner, **args)

    def _request(self, args: dict[str, Any]) -> dict[str, Any]:
        self._stop_if_halted()
        # Not `get_function_name`, which validates the whole schema each time.
        turn, name = Turn.of(self._kit), self.openai_tool_schema["function"]["name"]
        return {
            "guard": turn and turn.guard,
            "tool": name,
            "args": args,
            "defaults": self._defaults,
        }

    @contextmanager
    def _running(self, permit: Permit | None) -> Iterator[None]:
        if permit is not None and not permit:
            self._kit.refusal(permit)  # Halts the run, if refusals should.
        try:
            with nullcontext() if permit is None else self._kit.running(permit):
                yield
        finally:
            self._stop_if_halted()

    def _stop_if_halted(self) -> None:
        # Outside a protected agent's step, nothing would catch it.
        if self._kit.halted and Turn.of(self._kit):
            raise Stop(self._kit.halted)
