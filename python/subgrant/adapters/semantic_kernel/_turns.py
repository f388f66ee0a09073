"""Where Semantic Kernel's agents and orchestrations start and end."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, nullcontext
from typing import Any

from semantic_kernel.agents import Agent, ChatCompletionAgent, HandoffOrchestration
from semantic_kernel.agents.orchestration.orchestration_base import OrchestrationBase
from semantic_kernel.contents.streaming_content_mixin import StreamingContentMixin

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant.adapters._kit import Team, Turn
from subgrant.adapters._kit.classes import excused, has_started, wrap_subclasses
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters.semantic_kernel._words import listen_to, said_in

MODULE = "subgrant.adapters.semantic_kernel"

# The loop keeps only a weak reference to a task.
_watchers: set[asyncio.Task[None]] = set()


def install() -> None:
    require(Agent, "get_response", "invoke", "invoke_stream")
    require(OrchestrationBase, "_set_types", "_prepare")
    wrap_subclasses(Agent, "get_response", _starting)
    wrap_subclasses(Agent, "invoke", _starting_stream)
    wrap_subclasses(Agent, "invoke_stream", _starting_stream)
    wrap_once(OrchestrationBase, "invoke", _starting_orchestration)


def unguardable(agent: Any) -> dict[str, str]:
    if isinstance(agent, ChatCompletionAgent):
        return {}
    return {agent.name: f"a {type(agent).__name__} can run tools at its service"}


def _starting(get_response: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(agent: Any, *args: Any, **options: Any) -> Any:
        turn = await _start(agent, args, options)
        with turn.running() if turn else nullcontext():
            response = await get_response(agent, *args, **options)
            _answered(turn, [response])
            return response

    return starting


def _starting_stream(invoke: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(agent: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        turn = await _start(agent, args, options)
        items = invoke(agent, *args, **options)
        if turn:
            items = turn.stream_async(items)
        seen = []
        try:
            async with aclosing(items) if hasattr(items, "aclose") else nullcontext():
                async for item in items:
                    if turn and (turn.team or turn).hears_user:
                        seen.append(item)
                    yield item
        finally:
            _answered(turn, seen)

    return starting


def _answered(turn: Turn | None, items: list[Any]) -> None:
    """`items` are whole messages, or the chunks of a stream."""
    top = turn and (turn.team or turn)
    if top and top.hears_user:
        is_stream = any(isinstance(getattr(e, "message", e), StreamingContentMixin) for e in items)
        top.answered(("" if is_stream else "\n").join(map(str, items)))


async def _start(agent: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Turn | None:
    if has_started(agent):
        return None
    team = vars(agent).get("_subgrant_team")
    with team.scope() if team else nullcontext():
        if (kit := kit_of(agent, MODULE)) is None:
            return None
        found = unguardable(agent)
        kit.refuse_unguardable(found, agent.name)
        # An agent that is given no name gets a random one, which only tells it from its team.
        is_named = team or found or "name" in agent.model_fields_set
        name = agent.name if is_named else None
        only_talks = not found and not _has_functions(options.get("kernel") or agent.kernel)
        if only_talks and (turn := excused(kit, agent, name)):
            return turn
        messages = args[0] if args else options.get("messages")
        said = kit.input_for(said_in(messages), only_talks=only_talks)
        return await kit.start_async(name, said, owner=agent)


def _has_functions(kernel: Any) -> bool:
    return any(plugin.functions for plugin in kernel.plugins.values())


def _starting_orchestration(invoke: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(orchestration: Any, task: Any, runtime: Any) -> Any:
        if (kit := kit_of(orchestration, MODULE)) is None:
            return await invoke(orchestration, task, runtime)
        names = [member.name for member in orchestration._members]
        peers = names if isinstance(orchestration, HandoffOrchestration) else ()
        team = kit.team(names[0], peers, input=said_in(task))
        result = await invoke(_with_members_in(team, orchestration), task, runtime)
        _watchers.add(watcher := asyncio.create_task(_close_with_result(team, result)))
        watcher.add_done_callback(_watchers.discard)
        # So that the watcher wakes before whoever awaits the result.
        await asyncio.sleep(0)
        return result

    return starting


def _with_members_in(team: Team, orchestration: Any) -> Any:
    """A runtime runs members in a context of its own, so copies of them carry the team."""
    orchestration._set_types()  # The copy's default transforms stay bound to the original.
    copied = copy.copy(orchestration)
    copied._members = [copy.copy(member) for member in orchestration._members]
    for member in copied._members:
        vars(member)["_subgrant_team"] = team
    if team.hears_user:
        listen_to(copied, team)
    return copied


async def _close_with_result(team: Team, result: Any) -> None:
    try:
        with team.closing():
            await result.event.wait()
    except (AuthorityDenied, AuthorityError) as stop:
        result.exception, result.value = stop, None
