"""Where Agent Framework's agents and workflows start and end."""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import cached_property, partial
from typing import Any

from agent_framework import (
    AgentExecutor,
    BaseAgent,
    FunctionalWorkflow,
    FunctionTool,
    RawAgent,
    ResponseStream,
    Workflow,
)
from agent_framework_orchestrations import HandoffAgentExecutor

from subgrant.adapters._kit import Kit, Messages, Team, Turn, adopt, iterate_async
from subgrant.adapters._kit.classes import (
    current_turn,
    excused,
    has_started,
    keeping_mark,
    wrap_subclasses,
)
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters._kit.workflows import listener, unheard
from subgrant.adapters.agent_framework import _parts
from subgrant.adapters.agent_framework._words import said_in, said_to_workflow

MODULE = "subgrant.adapters.agent_framework"


class PausingKit(Kit):
    # Whether a held call becomes an approval request.
    pause: bool

    @cached_property
    def pausing(self) -> Kit:
        twin = self._twin()
        vars(twin)["pause"] = True
        return twin


def install() -> None:
    require(RawAgent, "run")
    wrap_subclasses(BaseAgent, "run", _starting)
    wrap_once(RawAgent, "_call_chat_client", _refusing_hosted_tools)
    wrap_once(Workflow, "_run_core", _starting_workflow)
    wrap_once(FunctionalWorkflow, "_run_core", _starting_function)
    wrap_once(HandoffAgentExecutor, "_clone_chat_agent", _cloning)


def _starting(run: Callable[..., Any]) -> Callable[..., Any]:
    def starting(agent: Any, *args: Any, **options: Any) -> Any:
        is_ours = not (isinstance(agent, _parts.WORKFLOW_AGENTS) or has_started(agent))
        if not is_ours or (kit := kit_of(agent, MODULE)) is None:
            return run(agent, *args, **options)
        messages = args[0] if args else options.get("messages")
        start = partial(_start, kit, agent, messages, options)
        body = partial(run, agent, *args, **options)
        if options.get("stream"):
            return ResponseStream.from_awaitable(_stream(start, body))
        return _respond(start, body)

    return starting


async def _respond(start: Callable[[], Any], run: Callable[[], Any]) -> Any:
    with (await start()).running() as turn:
        return _answered(turn, await run())


def _answered(turn: Turn, response: Any) -> Any:
    top = turn.team or turn
    if top.hears_user:
        top.answered(getattr(response, "text", None))
    return response


async def _stream(start: Callable[[], Any], run: Callable[[], Any]) -> Any:
    turn = await start()
    with _pulling(turn):
        stream = run()
    if not isinstance(stream, ResponseStream):
        return turn.stream_async(stream)
    if (turn.team or turn).hears_user:
        stream = stream.with_result_hook(partial(_answered, turn))
    # A stream that its reader drops runs no cleanup hook.
    weakref.finalize(stream, turn.end).atexit = False
    return stream.with_pull_context_manager(partial(_pulling, turn)).with_cleanup_hook(turn.end)


@contextmanager
def _pulling(turn: Turn) -> Iterator[None]:
    """The end of a stream is an exception too, and so closes the turn."""
    with turn.closing(if_failed=True), turn.scope():
        yield


async def _start(kit: Kit, agent: Any, messages: Any, options: dict[str, Any]) -> Turn:
    found = _parts.unguardable(agent)
    # One that cannot be guarded goes by the name under which `unguarded` accepts it.
    name = next(iter(found), None) or _name_of(agent, kit.here().team)
    kit.refuse_unguardable(found, name)
    only_talks = not found and _parts.only_talks(agent, options)
    if only_talks and (turn := excused(kit, agent, name)):
        return turn
    said = kit.input_for(said_in(messages), only_talks=only_talks)
    turn = await kit.start_async(name, said, owner=agent)
    wants_pause = isinstance(kit, PausingKit) and kit.pause and not kit.is_adopter
    turn.may_pause = wants_pause and options.get("session") is not None and _reaches_the_app(kit)
    return turn


def _name_of(agent: Any, team: Team | None) -> str | None:
    """Of a workflow's agents that have no name, only the first may act as its host."""
    return agent.name or ("unnamed" if team and team.first != agent.id else None)


def _reaches_the_app(kit: Kit) -> bool:
    """Whether a request made here would. `as_tool` fails if its child makes one."""
    team = kit.here().team
    return team.may_pause if team else kit.turn() is None


def _refusing_hosted_tools(call: Callable[..., Any]) -> Callable[..., Any]:
    """Only here are all of a run's tools known: its own, and those of its context providers."""

    def refusing(agent: Any, context: Any, **options: Any) -> Any:
        if turn := current_turn(MODULE):
            tools = context["chat_options"].get("tools") or ()
            hosted = (each for each in tools if not isinstance(each, FunctionTool))
            turn.kit.refuse_unguardable(_parts.run_elsewhere(hosted), agent.name)
        return call(agent, context, **options)

    return refusing


def _starting_workflow(run: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(workflow: Workflow, *args: Any, **options: Any) -> AsyncIterator[Any]:
        said = said_to_workflow(args, options)
        events = run(workflow, *args, **options)
        if team := _team(workflow, said):
            events = team.stream_async(events)
        else:
            events = _as_plain_code(workflow, said, events)
        async with aclosing(events):
            async for event in events:
                yield event

    return starting


def _starting_function(run: Callable[..., Any]) -> Callable[..., Any]:
    def starting(workflow: Any, *args: Any, **options: Any) -> Any:
        said = said_to_workflow(args, options)
        return _as_plain_code(workflow, said, run(workflow, *args, **options))

    return starting


def _as_plain_code(workflow: Any, said: Messages, events: Any) -> Any:
    """Its steps may run agents, on whatever an earlier step gave."""
    if (kit := adopt(MODULE)) is None:
        return events
    top = listener(kit, type(workflow).__name__, said)
    return iterate_async(events, unheard(top)) if top.hears_user else events


def _team(workflow: Workflow, said: Messages) -> Team | None:
    if (kit := kit_of(workflow, MODULE)) is None:
        return None
    executors = workflow.get_executors_list()
    # An agent that only follows the protocol has no class that could be wrapped.
    for each in executors:
        if isinstance(each, AgentExecutor) and not isinstance(each.agent, BaseAgent):
            kit.refuse_unguardable(_parts.unguardable(each.agent))
    # With no agents of its own it is only the app's code, and any that it runs start by themselves.
    if (first := _parts.first_agent(workflow)) is None:
        return None
    peers = [each.id for each in executors if isinstance(each, HandoffAgentExecutor)]
    team = kit.team(first.name or first.id, peers, workflow.id, said)
    team.may_pause = _reaches_the_app(kit)
    # The user's next response goes to the peer that has control, who must keep its chain.
    team.is_paused = bool(peers)
    return team


def _cloning(clone: Callable[..., Any]) -> Callable[..., Any]:
    def cloning(executor: Any, agent: Any) -> Any:
        return keeping_mark(partial(clone, executor))(agent)

    return cloning
