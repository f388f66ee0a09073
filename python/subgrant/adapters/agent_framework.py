"""Microsoft Agent Framework: agents, `as_tool`, hand-off orchestration and other workflows."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from agent_framework import (
    Agent,
    AgentContext,
    AgentMiddleware,
    BaseAgent,
    Content,
    ContextProvider,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    MiddlewareFailure,
    MiddlewareTermination,
    ResponseStream,
    SupportsAgentRun,
    Workflow,
    WorkflowAgent,
)
from agent_framework_orchestrations import HandoffAgentExecutor
from agent_framework_orchestrations._handoff import get_handoff_tool_name

from subgrant._gate import Gate
from subgrant.adapters._kit import UNNAMED, Kit, OnDeny, schema_defaults
from subgrant.adapters._kit.extend import require, require_same_gate, walk
from subgrant.adapters._kit.fields import validated_defaults
from subgrant.adapters._kit.turns import Step, Team, Turn

__all__ = ["protect"]

T = TypeVar("T")
Next = Callable[[], Awaitable[None]]
# The arguments of a workflow's `Team`.
Seating = tuple[str | None, list[str], str]


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
    pause: bool = False,
) -> T:
    """Guard an agent or a built workflow, and all that it delegates to, in place.

    With `pause`, a held call becomes an approval request wherever a session can resume it.
    """
    if not isinstance(target, SupportsAgentRun | Workflow):
        raise TypeError(f"protect takes an agent or a built workflow, not {type(target).__name__}")
    kit = Kit(
        __name__,
        gate,
        hook="FunctionMiddleware.process",
        on_deny=on_deny,
        unguarded=unguarded,
        agents=agents,
        returns=(MiddlewareTermination,),
    )
    walk([target, *kit.agents], partial(_guard, kit, pause))
    return target


def _guard(kit: Kit, pause: bool, runner: Any) -> list[Any]:
    if isinstance(runner, WorkflowAgent):
        return [runner.workflow]
    if isinstance(runner, Workflow):
        executors = runner.get_executors_list()
        peers = [each.id for each in executors if isinstance(each, HandoffAgentExecutor)]
        members = [member for executor in executors for member in _held_by(executor)]
        leaders = [*_held_by(runner.get_start_executor()), *members]
        for member in members:
            if isinstance(member, Agent):
                first = leaders[0].name or leaders[0].id
                _install(member, _Turns(kit, pause, (first, peers, runner.id)))
        return members
    if not isinstance(runner, Agent):
        kit.cannot_guard({runner.name or runner.id: "its tools run beyond function middleware"})
        return []
    _install(runner, _Turns(kit, pause, None))
    tools = runner.default_options.get("tools") or []
    remote = [each for each in tools if not getattr(each, "func", None)]
    kit.cannot_guard({_name(each): "the framework does not run it" for each in remote})
    hidden = [child for provider in runner.context_providers for child in _held_by(provider)]
    return [*filter(None, map(_child_of, tools)), *hidden]


def _child_of(tool: Any) -> Any:
    made_by = getattr(getattr(tool, "func", None), "__qualname__", "")
    if made_by.startswith("BaseAgent.as_tool."):
        require(tool, "_wrapped_agent")
    return getattr(tool, "_wrapped_agent", None)


def _held_by(holder: object) -> Iterator[Any]:
    """The agents and workflows in the attributes of an executor or a context provider."""
    for value in vars(holder).values():
        held = list(value.values()) if isinstance(value, Mapping) else value
        for each in held if isinstance(held, list | tuple | set) else [held]:
            if isinstance(each, BaseAgent | Workflow):
                yield each


def _name(tool: Any) -> str:
    fields = tool if isinstance(tool, Mapping) else getattr(tool, "__dict__", {})
    return str(fields.get("name") or fields.get("type") or type(tool).__name__)


def _install(agent: Agent[Any], ours: _Turns) -> None:
    """Put `ours` last in the agent's middleware, in place of any from an earlier `protect`."""
    earlier = next((each for each in agent.middleware or () if isinstance(each, _Turns)), None)
    if earlier:
        require_same_gate(earlier.kit, ours.kit)
        ours.seating, ours.pause = ours.seating or earlier.seating, ours.pause or earlier.pause
    agent.middleware = [*(each for each in agent.middleware or () if each is not earlier), ours]


class _Turns(AgentMiddleware):
    """Brackets each turn of an agent, and puts the checks around the middleware of that turn."""

    def __init__(self, kit: Kit, pause: bool, seating: Seating | None) -> None:
        self.kit, self.pause, self.seating = kit, pause, seating
        self._transfers, self._calls = _Check(self, _admit_transfer), _Check(self, _admit_call)
        self.recheck = _Check(self, _admit_again)

    async def process(self, context: AgentContext, call_next: Next) -> None:
        # `as_tool` gives its child a session, and fails if the child pauses.
        may_pause = self.pause and context.session is not None and Turn.current() is None
        # Of a workflow's agents that have no name, only the first may act as its host.
        follows = self.seating is not None and self.seating[0] != context.agent.id
        name = context.agent.name or (UNNAMED if follows else None)
        with Team(self.kit, *self.seating).scope() if self.seating else nullcontext():
            turn = await Turn.start(self.kit, self, name)
        turn.may_pause = may_pause
        # The framework's hand-off middleware never calls on, so transfers are checked first.
        others = context.client_kwargs.get("middleware", [])
        context.client_kwargs["middleware"] = [self._transfers, *others, self._calls]
        providers = getattr(context.agent, "context_providers", [])
        if providers and not isinstance(providers[-1], _LastProvider):
            theirs = [each for each in providers if not isinstance(each, _LastProvider)]
            providers[:] = [*theirs, _LastProvider("subgrant")]
        try:
            with turn.scope():
                await call_next()
        finally:
            if isinstance(context.result, ResponseStream):
                context.result.with_pull_context_manager(turn.scope).with_cleanup_hook(turn.end)
            else:
                turn.end()


class _LastProvider(ContextProvider):
    """Adds a second check, inside the middleware that other context providers add."""

    async def before_run(self, *, agent: Any, session: Any, context: Any, state: Any) -> None:
        if (turn := Turn.current()) and isinstance(turn.owner, _Turns):
            context.extend_middleware(self.source_id, turn.owner.recheck)


class _Check(FunctionMiddleware):
    def __init__(
        self, turns: _Turns, admit: Callable[[Turn, FunctionInvocationContext], Awaitable[Step]]
    ) -> None:
        self._turns, self._admit = turns, admit

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        turn = Turn.current()
        if turn is None or turn.owner is not self._turns:
            turn = Turn(self._turns.kit, None)
        # The framework runs the tool that it looked up, whatever middleware puts here.
        context.function = context.metadata.setdefault("subgrant tool", context.function)
        step = await self._admit(turn, context)
        try:
            if step:
                with step.running():
                    await call_next()
            elif held := step.held:
                turn.is_paused = True
                context.result = _approval_request(context, held)
                raise MiddlewareTermination("The call is held for approval.")
            else:
                context.result = str(step.refusal())
        finally:
            # The one error that the framework does not turn into a tool result.
            if turn.stop:
                raise MiddlewareFailure(str(turn.stop))


def _is_transfer(tool: FunctionTool) -> bool:
    return getattr(tool.func, "__module__", None) == get_handoff_tool_name.__module__


async def _admit_transfer(turn: Turn, context: FunctionInvocationContext) -> Step:
    if not _is_transfer(context.function):
        return Step(turn)
    for peer in turn.team.peers if turn.team else ():
        if get_handoff_tool_name(peer) == context.function.name:
            return await turn.transfer(peer)
    raise MiddlewareFailure("subgrant cannot follow this hand-off: protect the built workflow")


async def _admit_again(turn: Turn, context: FunctionInvocationContext) -> Step:
    """A call that was edited or retried since it was admitted is a new call."""
    if context.metadata.pop("subgrant", None) == repr(_arguments(context)):
        return Step(turn)
    step = await _admit_call(turn, context)
    context.metadata.pop("subgrant", None)
    return step


async def _admit_call(turn: Turn, context: FunctionInvocationContext) -> Step:
    tool, call_id = context.function, context.metadata.get("call_id")
    if _is_transfer(tool):
        return Step(turn)
    args = _arguments(context)
    context.metadata["subgrant"] = repr(args)
    if child := _child_of(tool):
        walk([child], partial(_guard, turn.kit, False))
        return await turn.delegate(child.name or tool.name, args, call_id)
    # The body is passed only what was given, so its own defaults come before its schema's.
    own = validated_defaults(tool.func) if tool.func else {}
    return await turn.call(tool.name, args, call_id, schema_defaults(tool.parameters()) | own)


def _arguments(context: FunctionInvocationContext) -> dict[str, Any]:
    given = context.arguments
    return dict(given) if isinstance(given, Mapping) else given.model_dump(exclude_unset=True)


def _approval_request(context: FunctionInvocationContext, held: dict[str, Any]) -> Content:
    call_id = context.metadata["call_id"]
    occurrence = context.metadata.get("function_call_occurrence_id", call_id)
    call = Content.from_function_call(
        call_id=call_id, name=context.function.name, arguments=_arguments(context), id=occurrence
    )
    return Content.from_function_approval_request(
        id=occurrence, function_call=call, additional_properties=held
    )
