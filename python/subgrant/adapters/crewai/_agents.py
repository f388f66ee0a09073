"""Wraps the methods by which a CrewAI agent or flow begins its work."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from crewai import Agent, Crew
from crewai.flow.runtime import Flow
from crewai.hooks.dispatch import HookAborted
from crewai.lite_agent import LiteAgent

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant.adapters._kit import Messages, adopt
from subgrant.adapters._kit.extend import require_own, wrap_once
from subgrant.adapters.crewai._calls import current_call
from subgrant.adapters.crewai._marks import marked_flow
from subgrant.adapters.crewai._words import (
    answered,
    has_tools,
    listening,
    said_to_agent,
    said_to_flow,
)
from subgrant.adapters.crewai._work import (
    MODULE,
    Work,
    current_work,
    kit_for,
    role_of,
    running_flow,
    work_of,
)


def install() -> None:
    for owner, names, wrap in (
        (Agent, ("execute_task", "aexecute_task"), _working_on_a_task),
        (Agent, ("kickoff", "kickoff_async"), _working_on_messages),
        (LiteAgent, ("kickoff",), _working_on_messages),
        (Flow, ("kickoff_async", "resume_async"), _flowing),
    ):
        require_own(owner, *names)
        for name in names:
            wrap_once(owner, name, wrap)


def _working_on_a_task(original: Any) -> Any:
    return _inside(_on_a_task, original)


def _working_on_messages(original: Any) -> Any:
    return _inside(_on_messages, original)


def _flowing(original: Any) -> Any:
    return _inside(_in_a_flow, original)


def _inside(block: Callable[..., Any], original: Any) -> Any:
    """`original`, sync or async, inside `block` of the same arguments."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with block(*args, **kwargs):
            return answered(original(*args, **kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with block(*args, **kwargs):
            return answered(await original(*args, **kwargs))

    return call_async if inspect.iscoroutinefunction(original) else call


def _on_a_task(agent: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
    # An agent that was restored from a checkpoint may have only its crew's id.
    crew = agent.crew if isinstance(agent.crew, Crew) else None
    return _working(agent, crew, task.description, None)


def _on_messages(agent: Any, messages: Any = None, *args: Any, **kwargs: Any) -> Any:
    agent = getattr(agent, "original_agent", None) or agent
    said = said_to_agent(messages)
    return _working(agent, None, "\n".join(said), said)


@contextmanager
def _working(agent: Any, crew: Any, task: str, said: Messages | None) -> Iterator[None]:
    kit = kit_for(agent, crew)
    # CrewAI retries a task by calling `execute_task` again, inside the first call.
    is_retry = work_of(agent) is not None and current_call.get() is None
    if kit is None or is_retry:
        yield
        return
    said = kit.input_for(said, only_talks=not has_tools(agent))
    with listening(kit, role_of(agent), said), _as_current(Work(kit, agent, crew, task)):
        yield


@contextmanager
def _as_current(work: Work) -> Iterator[None]:
    work_token, call_token = current_work.set(work), current_call.set(None)
    try:
        if work.kit.gate.mode == "observe":
            # Observing records even an agent that only talks. A refusal waits for its first call.
            with suppress(AuthorityError):
                work.turn()
        yield
    except Exception:
        _close(work)
        raise
    else:
        _close(work)
    finally:
        work.end()
        current_call.reset(call_token)
        current_work.reset(work_token)


def _close(work: Work) -> None:
    try:
        work.close()
    except (AuthorityDenied, AuthorityError) as stop:
        # CrewAI retries on any other exception.
        raise HookAborted(str(stop)) from stop


@contextmanager
def _in_a_flow(flow: Any, inputs: Any = None, *args: Any, **kwargs: Any) -> Iterator[None]:
    kit = marked_flow(flow)
    token = running_flow.set(kit or running_flow.get())
    try:
        with listening(kit or adopt(MODULE), type(flow).__name__, said_to_flow(flow, inputs)):
            yield
    finally:
        running_flow.reset(token)
