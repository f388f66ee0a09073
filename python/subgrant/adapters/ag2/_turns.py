"""Where AG2's agents start and end."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from ag2 import Agent, Context
from ag2.live import LiveAgent
from ag2.middleware import BaseMiddleware
from ag2.tools.executor import ToolExecutor

from subgrant.adapters._kit.classes import current_turn, excused
from subgrant.adapters._kit.extend import wrap_once
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters.ag2 import _tools
from subgrant.adapters.ag2._words import MODULE, Listening, said_in

# The name that AG2 makes up for a subtask, which says nothing of who it is.
_SUBTASK_NAME = re.compile(r"subtask-[0-9a-f]{8}")
# AG2's configs for a model. Its others, such as A2A's and ACP's, stand for a whole remote agent.
_MODEL_CONFIGS = ("ag2.config.", "ag2.testing", "ag2.mcp.sampling")


def install() -> None:
    wrap_once(Agent, "_turn_scope", _starting)
    wrap_once(LiveAgent, "run", _starting_live)
    wrap_once(ToolExecutor, "register", _refusing_unguardable)


def remote(agent: Agent[Any], config: object) -> dict[str, str]:
    modules = [kind.__module__ for kind in type(config).__mro__]
    if any(each.startswith("ag2.") and not each.startswith(_MODEL_CONFIGS) for each in modules):
        return {agent.name: "its tools run in another process"}
    return {}


def _starting(turn_scope: Callable[..., Any]) -> Callable[..., Any]:
    """The scope yields the function that drives the turn, which may be run in another task."""

    @asynccontextmanager
    async def starting(agent: Agent[Any], event: Any, **options: Any) -> AsyncIterator[Any]:
        if (kit := kit_of(agent, MODULE)) is None:
            async with turn_scope(agent, event, **options) as drive:
                yield drive
            return
        name = None if _SUBTASK_NAME.fullmatch(agent.name) else agent.name
        kit.refuse_unguardable(remote(agent, options.get("config") or agent.config), name)
        only_talks = _only_talks(agent, options)
        said = kit.input_for(said_in(event, options["context"]), only_talks=only_talks)
        turn = excused(kit, agent, name) if only_talks else None
        turn = turn or await kit.start_async(name, said, owner=agent)
        ours = (_Stopping, partial(Listening, turn)) if turn.hears_user else (_Stopping,)
        options["additional_middleware"] = (*options.get("additional_middleware", ()), *ours)

        async def drive_as_agent() -> Any:
            with turn.running():
                reply = await drive()
                turn.answered(reply.body)
                return reply

        with turn.closing():
            async with AsyncExitStack() as stack:
                with turn.scope():
                    drive = await stack.enter_async_context(turn_scope(agent, event, **options))
                yield drive_as_agent

    return starting


def _only_talks(agent: Agent[Any], options: dict[str, Any]) -> bool:
    given = options.get("additional_tools") or options.get("additional_plugins")
    is_remote = remote(agent, options.get("config") or agent.config)
    return not (agent.tools or agent._additional_tools or given or is_remote)


def _starting_live(run: Callable[..., Any]) -> Callable[..., Any]:
    """The session's own task calls the tools, and it inherits the scope that it opens in."""

    @asynccontextmanager
    async def starting(agent: Any, **options: Any) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            if (kit := kit_of(agent, MODULE)) is None:
                context = await stack.enter_async_context(run(agent, **options))
            else:
                turn = await kit.start_async(agent.name, owner=agent)
                stack.enter_context(turn.closing())
                with turn.scope():
                    context = await stack.enter_async_context(run(agent, **options))
            yield context

    return starting


def _refusing_unguardable(register: Callable[..., None]) -> Callable[..., None]:
    """Only here are all of a turn's tools known."""

    def refusing(*args: Any, **options: Any) -> None:
        if turn := current_turn(MODULE):
            found = _tools.unguardable(_tools.leaves(options["tools"]))
            turn.kit.refuse_unguardable(found, getattr(turn.owner, "name", None))
        register(*args, **options)

    return refusing


class _Stopping(BaseMiddleware):
    """AG2 turns a tool's exception into its result, so a stop is raised at the next model call."""

    async def on_llm_call(self, call_next: Any, events: Any, context: Context) -> Any:
        if turn := current_turn(MODULE):
            turn.raise_if_stopped()
        return await call_next(events, context)
