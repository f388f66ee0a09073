"""Agno: guards an `Agent`, or a `Team` with its members and nested teams. See `protect`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from agno.agent import Agent
from agno.run.agent import RunContentEvent, RunOutput
from agno.run.base import RunStatus
from agno.team import Team

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant.adapters._agno_tools import ToolHooks, cancel_if_halted, unguardable_tools
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._kit.extend import Guarded, extend, inherited
from subgrant.adapters._kit.turns import Turn

__all__ = ["protect"]

T = TypeVar("T")


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> T:
    """Guard an agent or a team in place, and return it. `agents` lists those that tools run."""
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="tool_hooks", halts=True, **options)
    for each in (target, *kit.agents):
        if not isinstance(each, Agent | Team):
            raise TypeError(f"expected an Agent or a Team, not {type(each).__name__}")
        _guard(kit, each)
    return target


def _guard(kit: Kit, member: Any) -> None:
    if not isinstance(member, Agent | Team):
        kit.cannot_guard({_name_of(member) or "unnamed": "it runs its tools elsewhere"})
        return
    kit.cannot_guard(unguardable_tools(member))
    extend(member, _Guarded, kit)
    _attach_hooks(kit, member)
    members = getattr(member, "members", None)
    for each in members if isinstance(members, list) else ():
        _guard(kit, each)
    # A reasoning agent needs an entry in the policy only if it can call tools.
    if getattr(member.reasoning_agent, "tools", None):
        _guard(kit, member.reasoning_agent)


def _attach_hooks(kit: Kit, member: Any) -> None:
    ToolHooks(kit, lambda each: _guard(kit, each)).attach(member)


class _Guarded(Guarded):
    """Every mode of delegation starts a member by one of these methods, so each is a hand-off."""

    def deep_copy(self, *args: Any, **kwargs: Any) -> Any:
        _guard(self._subgrant, copied := inherited(self).deep_copy(*args, **kwargs))
        return copied

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return _take_turn(self, "run", args, kwargs)

    def arun(self, *args: Any, **kwargs: Any) -> Any:
        return _take_turn(self, "arun", args, kwargs)

    def continue_run(self, *args: Any, **kwargs: Any) -> Any:
        return _take_turn(self, "continue_run", args, kwargs)

    def acontinue_run(self, *args: Any, **kwargs: Any) -> Any:
        return _take_turn(self, "acontinue_run", args, kwargs)


def _take_turn(agent: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kit: Kit = agent._subgrant
    _attach_hooks(kit, agent)
    first = args[0] if args else kwargs.get("input", kwargs.get("run_response"))
    # A member that paused keeps its run id, and so resumes as the same node.
    run_id = kwargs.get("run_id") or getattr(first, "run_id", None)
    start = partial(kit.start, _name_of(agent), first if isinstance(first, str) else "", run_id)
    begin = partial(_begin, agent, method, args, kwargs)
    if not (method.startswith("a") and kit.start_would_wait(_name_of(agent))):
        return begin(start)

    # `arun` is a plain function, so the hand-off waits until its result is awaited or iterated.
    context = copy_context()

    async def started() -> Any:
        starting = context.run(asyncio.ensure_future, kit.off_loop(start))
        await asyncio.wait([starting])
        return context.run(begin, starting.result)

    async def result() -> Any:
        return await (await started())

    async def events() -> AsyncIterator[Any]:
        async with aclosing(await started()) as stream:
            async for event in stream:
                yield event

    return events() if _streams(agent, kwargs) else result()


def _streams(agent: Any, kwargs: dict[str, Any]) -> bool:
    return bool(agent.stream if kwargs.get("stream") is None else kwargs["stream"])


def _begin(
    agent: Any, method: str, args: Any, kwargs: dict[str, Any], start: Callable[[], Guard | None]
) -> Any:
    kit: Kit = agent._subgrant
    try:
        guard = start()
    except AuthorityError as error:
        if (sender := Turn.of(kit)) is None:
            raise
        text = kit.refusal(error)
        # Raising in a broadcast would lose the other members' work, or hang an async stream.
        if getattr(sender.owner, "delegate_to_all_members", False):
            return _refused(text, method.startswith("a"), _streams(agent, kwargs))
        cancel_if_halted(kit)
        raise

    turn = Turn.begun(kit, guard, agent)
    with turn.closing(if_failed=True), turn.scope():
        result = getattr(inherited(agent), method)(*args, **kwargs)
    return _ended(turn, result)


def _ended(turn: Turn, result: Any) -> Any:
    """`result`, in whichever of its four forms, ending the turn when it does."""

    def noted(output: T) -> T:
        is_unfinished = getattr(output, "status", None) in (RunStatus.pending, RunStatus.running)
        is_paused = getattr(output, "is_paused", False) is True
        turn.is_paused = turn.is_paused or is_paused or is_unfinished
        return output

    async def awaited(pending: Awaitable[Any]) -> Any:
        with turn.closing(), turn.scope():
            return noted(await pending)

    async def noting(items: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for item in items:
            yield noted(item)

    if inspect.isawaitable(result):
        return awaited(result)
    if isinstance(result, AsyncIterator):
        return turn.stream_async(noting(result))
    if isinstance(result, Iterator):
        return turn.stream(noted(item) for item in result)
    with turn.closing():
        return noted(result)


def _refused(text: str, is_async: bool, streams: bool) -> Any:
    """What a member's run gives back, saying only why it did not start."""
    output = RunOutput(content=text, status=RunStatus.error)
    events = [RunContentEvent(content=text), output]

    async def later() -> Any:
        return output

    async def stream_later() -> AsyncIterator[Any]:
        for event in events:
            yield event

    if is_async:
        return stream_later() if streams else later()
    return iter(events) if streams else output


def _name_of(member: Any) -> str | None:
    name: str | None = getattr(member, "name", None)
    return name
