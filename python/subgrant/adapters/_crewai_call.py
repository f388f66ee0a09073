"""A CrewAI tool call between its hooks, and each attempt at its body."""

from __future__ import annotations

import asyncio
import functools
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from crewai.tools.tool_failure import ToolFailure

from subgrant._native import Permit
from subgrant.adapters._kit import Kit


@dataclass
class Call:
    """A tool call in flight, which CrewAI identifies only by its dict of arguments."""

    args: dict[str, Any]
    outer: Call | None
    was_empty: bool
    kit: Kit | None = None
    admit: Any = None
    permit: Permit | None = None
    refusal: str | None = None
    attempts: int = 0
    scope: ExitStack = field(default_factory=ExitStack)

    def finish(self, error: Exception | str | None = None, *, state: str | None = None) -> None:
        if self.kit and self.permit:
            self.kit.finish(self.permit, error, state=state)

    def drop_unsent(self, given: dict[str, Any]) -> bool:
        """Whether a hook filled in an empty call, whose dict on the ReAct path is a stand-in."""
        real = {name: given[name] for name in self.args if name in given}
        if not self.was_empty or real == self.args:
            return False
        self.finish(state="abandoned")
        self.args.clear()
        self.args.update(real)
        return True


current_call: ContextVar[Call | None] = ContextVar("subgrant_call", default=None)


def counting(body: Any) -> Any:
    """Without native tool calls, CrewAI runs a failing body again and calls no hook between."""

    def attempt(*args: Any, **kwargs: Any) -> Any:
        call = current_call.get()
        if call is None or call.admit is None:
            return body(*args, **kwargs)
        call.attempts += 1
        if call.attempts > 1 or call.drop_unsent(kwargs):
            if call.attempts > 1:
                call.finish("ToolError")
            if refusal := call.admit():
                return ToolFailure(message=refusal)
        try:
            result = body(*args, **kwargs)
            return asyncio.run(result) if asyncio.iscoroutine(result) else result
        except Exception as error:
            call.finish(error)
            raise

    functools.update_wrapper(attempt, body, updated=())
    attempt.counts_attempts = True  # type: ignore[attr-defined]
    return attempt
