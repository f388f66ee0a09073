"""smolagents: `run` starts a turn, and a proxy checks each call of a tool or a managed agent."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from smolagents import (
    ActionStep,
    CodeAgent,
    FinalAnswerStep,
    FinalAnswerTool,
    LocalPythonExecutor,
    MultiStepAgent,
    RunResult,
    local_python_executor,
)

from subgrant._gate import Gate
from subgrant.adapters._kit import Kit, OnDeny, Runs, Turn, adopt
from subgrant.adapters._kit.extend import require, require_own, walk, wrap_once
from subgrant.adapters._kit.marks import mark_anew
from subgrant.adapters._kit.visits import refuse_runs
from subgrant.adapters.smolagents._proxies import (
    Roster,
    bare,
    kit_of,
    opaque,
    own_value,
    start_by_hand,
    turn_of,
)

__all__ = ["protect"]

AgentT = TypeVar("AgentT", bound=MultiStepAgent)


def protect(
    agent: AgentT,
    /,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[MultiStepAgent] = (),
    runs: Runs = None,
) -> AgentT:
    """Guard `agent` in place, and return it. Any other that starts in a run is guarded too."""
    if not isinstance(agent, MultiStepAgent):
        raise TypeError(f"protect needs a smolagents agent, not {type(agent).__name__}")
    refuse_runs(runs, "smolagents has no session id")
    kit = Kit(
        __name__, gate, hook="Tool.__call__", on_deny=on_deny, unguarded=unguarded, agents=agents
    )
    require_own(LocalPythonExecutor, "send_tools")
    wrap_once(MultiStepAgent, "run", _guarding_run)
    wrap_once(MultiStepAgent, "step", _guarding_step)
    wrap_once(LocalPythonExecutor, "send_tools", _hiding_proxies)
    wrap_once(local_python_executor, "timeout", _keeping_context)
    walk([agent, *kit.agents], partial(_protect, kit))
    kit.guard_unlisted()
    return agent


def _protect(kit: Kit, agent: MultiStepAgent) -> list[MultiStepAgent]:
    kit.cannot_guard(_unguardable(agent))
    mark_anew(agent, kit)
    kit.note_members(agent.name)
    _add_proxies(agent)
    managed = (bare(each) for each in agent.managed_agents.values())
    return [each for each in managed if isinstance(each, MultiStepAgent)]


def _unguardable(agent: MultiStepAgent) -> dict[str, str]:
    require(agent, "tools", "managed_agents", "step_callbacks")
    if (executor := _executor(agent)) is None:
        return {}
    if not isinstance(executor, LocalPythonExecutor):
        return {agent.name or "agent": "its code and tools run in a remote executor"}
    require(executor, "additional_functions", "static_tools")
    why = "generated code calls an additional function directly"
    return dict.fromkeys(executor.additional_functions, why)


def _executor(agent: MultiStepAgent) -> Any:
    if isinstance(agent, CodeAgent):
        require(agent, "python_executor")
    return getattr(agent, "python_executor", None)


def _is_remote(agent: MultiStepAgent) -> bool:
    return not isinstance(_executor(agent), LocalPythonExecutor | None)


def _add_proxies(agent: MultiStepAgent) -> None:
    """They hold no kit, so an agent that nobody protected works as before outside a run."""
    if _is_remote(agent):
        return
    if not any(isinstance(each, Roster) for each in (agent.tools, agent.managed_agents)):
        agent.step_callbacks.register(ActionStep, _raise_if_stopped)
    if not isinstance(agent.tools, Roster):
        agent.tools = Roster(agent, agent.tools)
    if not isinstance(agent.managed_agents, Roster):
        agent.managed_agents = Roster(agent, agent.managed_agents)
    # The interpreter may have been sent the bare tools already.
    if (executor := _executor(agent)) and (sent := executor.static_tools):
        members = {**agent.tools, **agent.managed_agents}
        sent.update({name: opaque(members[name]) for name in sent.keys() & members.keys()})


def _raise_if_stopped(step: ActionStep, agent: MultiStepAgent) -> None:
    """An agent turns a tool's exception into an observation, but not a callback's."""
    if kit := kit_of(agent):
        kit.here().raise_if_stopped()


# The agent asks for this at every step, and working it out costs more than a check.
vars(_raise_if_stopped)["__signature__"] = inspect.signature(_raise_if_stopped)


def _guarding_run(run: Callable[..., Any]) -> Callable[..., Any]:
    def guarding(
        agent: MultiStepAgent, /, task: str, stream: bool = False, *args: Any, **kwargs: Any
    ) -> Any:
        work = partial(run, agent, task, stream, *args, **kwargs)
        if (kit := _prepare(agent)) is None:
            if (excusing := kit_of(agent)) is None:
                return work()
            return _noting(excusing, work()) if stream else _noted(excusing, work())
        given = kit.input_for(task, only_talks=_only_talks(agent))
        if stream:
            return _stream(kit.here(), agent, given, work())
        with kit.start(agent.name, given, owner=agent).running() as turn:
            return _noted(turn, work())

    return guarding


def _stream(host: Turn, agent: MultiStepAgent, task: str | None, steps: Any) -> Iterator[Any]:
    """The turn starts with the first step, since a stream that nobody reads would never end it."""
    turn = host.start(agent.name, task, owner=agent)
    yield from turn.stream(_noting(turn, steps))


def _noted(taker: Kit | Turn, result: Any) -> Any:
    is_wrapped = isinstance(result, RunResult | FinalAnswerStep)
    taker.answered(own_value(result.output if is_wrapped else result))
    return result


def _noting(taker: Kit | Turn, steps: Generator[Any, None, None]) -> Iterator[Any]:
    with closing(steps):
        for step in steps:
            yield _noted(taker, step) if isinstance(step, FinalAnswerStep) else step


def _guarding_step(step: Callable[..., Any]) -> Callable[..., Any]:
    def guarding(agent: MultiStepAgent, /, *args: Any, **kwargs: Any) -> Any:
        kit = _prepare(agent)
        if kit is None or turn_of(kit, agent):
            return step(agent, *args, **kwargs)
        with start_by_hand(kit, agent).running():
            return step(agent, *args, **kwargs)

    return guarding


def _prepare(agent: MultiStepAgent) -> Kit | None:
    """The kit of an agent that is about to work, or None where there is nothing to check."""
    if (kit := kit_of(agent)) is None:
        return None
    kit.refuse_unguardable(_unguardable(agent), agent.name)
    _add_proxies(agent)
    if _is_remote(agent):
        return None
    return None if _only_talks(agent) and kit.excuses(agent.name) else kit


def _only_talks(agent: MultiStepAgent) -> bool:
    """If it is given a tool later, the proxy starts its turn."""
    has_tools = any(type(tool) is not FinalAnswerTool for tool in agent.tools.values())
    return not (has_tools or agent.managed_agents or isinstance(agent, CodeAgent))


def _hiding_proxies(send_tools: Callable[..., None]) -> Callable[..., None]:
    def hiding(executor: LocalPythonExecutor, /, tools: dict[str, Any]) -> None:
        send_tools(executor, {name: opaque(tool) for name, tool in tools.items()})

    return hiding


def _keeping_context(timeout: Callable[..., Any]) -> Callable[..., Any]:
    """The interpreter's time limit runs the code on a thread with no context, and so no run."""

    def keeping(*args: Any, **kwargs: Any) -> Any:
        limit = timeout(*args, **kwargs)
        if adopt(__name__) is None:
            return limit
        return lambda code: limit(partial(contextvars.copy_context().run, code))

    return keeping
