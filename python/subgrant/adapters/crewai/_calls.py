"""A CrewAI tool call between its hooks, and each attempt at its body."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from crewai.tools.tool_failure import ToolFailure

from subgrant.adapters._kit import Step, Turn


@dataclass
class Call:
    """A tool call in flight, which CrewAI identifies only by its dict of arguments."""

    args: dict[str, Any]
    outer: Call | None
    was_empty: bool
    admit: Callable[[], Step] | None = None
    step: Step | None = None
    refusal: str | None = None
    # Who a refusal must stop, where the agent's own turn ends with this call.
    host: Turn | None = None
    attempts: int = 0
    # The tool as the app made it.
    tool: Any = None
    scope: ExitStack = field(default_factory=ExitStack)

    def take(self, step: Step) -> None:
        """Go on as the body of `step`, or note why it was refused."""
        self.step = step
        if step:
            self.scope.enter_context(step.scope())
        else:
            self.refuse(step.refusal())

    def refuse(self, error: Exception) -> None:
        self.refusal = str(self.host.refuse(error) if self.host else error)

    def drop_unsent(self, given: dict[str, Any]) -> bool:
        """Whether a hook filled in an empty call, whose dict on the ReAct path is a stand-in."""
        real = {name: given[name] for name in self.args if name in given}
        if not self.was_empty or real == self.args:
            return False
        if self.step:
            self.step.abandon()
        self.args.clear()
        self.args.update(real)
        return True


current_call: ContextVar[Call | None] = ContextVar("subgrant_call", default=None)


def counting(body: Any) -> Any:
    """Without native tool calls, CrewAI runs a failing body again and calls no hook between."""

    def attempt(*args: Any, **kwargs: Any) -> Any:
        call = current_call.get()
        if call is None or call.admit is None or call.step is None:
            return body(*args, **kwargs)
        call.attempts += 1
        # The first attempt is in its step's scope already.
        scope: AbstractContextManager[None] = nullcontext()
        if call.attempts > 1 or call.drop_unsent(kwargs):
            call.step.failed()
            call.step = call.admit()
            if not call.step:
                return ToolFailure(message=str(call.step.refusal()))
            scope = call.step.scope()
        try:
            with scope:
                result = body(*args, **kwargs)
                return asyncio.run(result) if asyncio.iscoroutine(result) else result
        except Exception as error:
            call.step.failed(error)
            raise

    functools.update_wrapper(attempt, body, updated=())
    attempt.counts_attempts = True  # type: ignore[attr-defined]
    return attempt
