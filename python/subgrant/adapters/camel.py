"""CAMEL: guards a `ChatAgent` with its `AgentToolkit` sub-agents, or a `Workforce`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, TypeVar

from camel.agents import ChatAgent
from camel.societies.workforce import RolePlayingWorker, SingleAgentWorker, Workforce
from camel.toolkits import AgentToolkit

from subgrant._gate import Gate
from subgrant.adapters._camel_agent import guard_agent, name_of, take_turn
from subgrant.adapters._kit import Kit, OnDeny, Scope
from subgrant.adapters._kit.extend import Guarded, extend, inherited, require
from subgrant.adapters._kit.turns import Turn

__all__ = ["protect"]

T = TypeVar("T")

# Where `process_task` was called, by the id of its task.
_callers: dict[int, Scope] = {}


def protect(
    target: T,
    gate: Gate,
    *,
    name: str | None = None,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> T:
    """Guard an agent or a workforce in place, and return it. `agents` lists those that tools run.

    An agent's name is `name`, or else its role's. A sub-agent's is its `subagent_type`.
    """
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="FunctionTool", halts=True, **options)
    require(ChatAgent, "_step_impl", "_execute_tool_from_stream_data", "_get_external_tool_names")
    require(AgentToolkit, "_submit_agent_task")
    require(Workforce, "_post_task")
    require(SingleAgentWorker, "_process_task", "_get_worker_agent")
    for each, given in [(target, name), *((each, None) for each in kit.agents)]:
        if isinstance(each, Workforce):
            _guard_workforce(kit, each, given)
        elif isinstance(each, ChatAgent):
            guard_agent(kit, each, given or name_of(each))
        else:
            raise TypeError(f"expected a ChatAgent or a Workforce, not {type(each).__name__}")
    return target


def _guard_workforce(kit: Kit, workforce: Any, name: str | None) -> None:
    require(workforce, "_children")
    extend(workforce, _Workforce, kit)
    workforce._subgrant_name = name or getattr(workforce, "_subgrant_name", None)
    for planner in (workforce.coordinator_agent, workforce.task_agent):
        guard_agent(kit, planner, None)
    for child in workforce._children:
        if isinstance(child, Workforce):
            _guard_workforce(kit, child, None)
        elif isinstance(child, SingleAgentWorker):
            name = name_of(child.worker) or child.description
            guard_agent(kit, child.worker, name)
            extend(child, _Worker, kit)
        elif not isinstance(child, RolePlayingWorker) or _has_tools(child):
            kit.cannot_guard({child.description: "it builds its own agents"})


class _Workforce(Guarded):
    _subgrant_name: str | None
    _children: list[Any]

    def process_task(self, task: Any) -> Any:
        """Inside an event loop, as in a notebook, CAMEL moves the task to a thread of its own."""
        _callers[id(task)] = self._subgrant.carry()
        try:
            return inherited(self).process_task(task)
        finally:
            _callers.pop(id(task), None)

    async def process_task_async(self, task: Any, *args: Any, **kwargs: Any) -> Any:
        kit = self._subgrant
        with _callers.get(id(task), nullcontext)():
            # Not busy: the coordinator and the planner act as the workforce itself.
            name = self._subgrant_name
            turn = await kit.off_loop(take_turn, kit, kit.start, name, task.content, busy=False)
            with turn.closing(), turn.scope():
                return await inherited(self).process_task_async(task, *args, **kwargs)

    def clone(self, *args: Any, **kwargs: Any) -> Any:
        clone = inherited(self).clone(*args, **kwargs)
        _guard_workforce(self._subgrant, clone, self._subgrant_name)
        return clone

    async def _post_task(self, task: Any, assignee_id: str) -> None:
        # Workers may have been added since, by the user or by the coordinator.
        kit = self._subgrant
        _guard_workforce(kit, self, None)
        # A workforce that is resumed after a pause does not come through `process_task`.
        sender = Turn.of(kit) or await kit.off_loop(take_turn, kit, kit.start, self._subgrant_name)
        for child in self._children:
            if child.node_id == assignee_id:
                child._subgrant_sender = (self, sender)
        await inherited(self)._post_task(task, assignee_id)


class _Worker(Guarded):
    _subgrant_sender: tuple[Any, Turn | None] = (None, None)
    worker: Any

    async def _process_task(self, task: Any, *args: Any, **kwargs: Any) -> Any:
        kit, (workforce, sender) = self._subgrant, self._subgrant_sender
        sender = sender or Turn(kit, None)
        with sender.scope():
            try:
                hand_off = sender.guard, name_of(self.worker), task.content
                turn = await kit.off_loop(take_turn, kit, kit.spawn, *hand_off, busy=False)
                with turn.closing(), turn.scope():
                    return await inherited(self)._process_task(task, *args, **kwargs)
            finally:
                if kit.halted:
                    workforce.stop_gracefully()

    async def _get_worker_agent(self) -> Any:
        """The pool holds clones that were made before `protect`."""
        agent = await inherited(self)._get_worker_agent()
        guard_agent(self._subgrant, agent, name_of(self.worker))
        return agent


def _has_tools(worker: Any) -> bool:
    settings = worker.assistant_agent_kwargs, worker.user_agent_kwargs
    return any(each and each.get("tools") for each in (*settings, worker.summarize_agent_kwargs))
