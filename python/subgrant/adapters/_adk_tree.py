"""Which guard an ADK agent has. ADK names no parent, so it is read from the session's events.

A session's branch has one line of control, in which an agent is live at most once. So each
hand-off within a branch carries the branch as its call id, and is found again after a restart.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.agents.context import Context
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool

from subgrant._errors import AuthorityError
from subgrant._native import Guard
from subgrant.adapters._kit import Kit

_LOCAL_AGENTS = (BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent)
HIDES_CALLS = "include_plugins=False hides its calls"


class Tree:
    def __init__(self, kit: Kit) -> None:
        self.kit = kit

    def start(self, context: Context, agent: BaseAgent) -> None:
        """Give a starting agent its guard. ADK starts it again on each turn and each resume."""
        kit, name, branch = self.kit, agent.name, context.branch
        if kit.gate.current is None:
            return
        place = _place(context, branch)
        spoken = (e for e in reversed(context.session.events) if e.branch == branch)
        last = next((e for e in spoken if e.content or e.actions.transfer_to_agent), None)
        if last and last.actions.transfer_to_agent == name:
            guard = kit.transfer(self._find(context, branch, last.author), name, call_id=place)
        elif (found := self._find(context, branch, name)) and not kit.is_complete(found):
            guard = found
        else:
            guard = self._enter(context, agent, place)
        kit.remember((place, name), guard)

    def end(self, context: Context, agent: BaseAgent) -> None:
        """Complete an agent whose part is over. One in a chat may be spoken to again."""
        events = reversed(context.session.events)
        own = (e for e in events if (e.author, e.branch) == (agent.name, context.branch))
        last = next((event for event in own if event.content), None)
        guard = self.kit.recall((_place(context, context.branch), agent.name))
        current = self.kit.gate.current
        if not (last and guard and current) or guard.node_id == current.node_id:
            return
        in_chat = isinstance(agent.parent_agent, LlmAgent | None)
        is_step = not in_chat or getattr(agent, "mode", None) == "single_turn"
        answered = [response.name for response in last.get_function_responses()]
        actions = last.actions
        waits = last.long_running_tool_ids or actions.requested_tool_confirmations
        if "finish_task" in answered or (is_step and not waits and not actions.transfer_to_agent):
            self.kit.complete(guard)

    def acting(self, context: Context) -> Guard | None:
        """The guard that makes a tool call."""
        if context.node:
            self.kit.report()
            return self.kit.gate.current
        return self._find(context, context.branch, context.agent_name)

    def delegate(self, context: Context, agent: str, args: Any, call_id: str | None) -> Guard:
        task = args.get("request") if isinstance(args, dict) else None
        task = task if isinstance(task, str) else json.dumps(args, default=str)
        return self.kit.spawn(self.acting(context), agent, task, call_id)

    def prepare_transfer(self, context: Context, agent: str) -> None:
        """Refuse it while the sender can still be told. A hand-back waits for the receiver."""
        sender = self.acting(context)
        if sender is None or not self.kit.is_above(agent, sender):
            self.kit.spawn(sender, agent, call_id=_place(context, context.branch))

    @property
    def refused(self) -> dict[str | None, AuthorityError]:
        refused: dict[str | None, AuthorityError] = self.kit.table().setdefault(Tree, {})
        return refused

    @staticmethod
    def can_pause(context: Context) -> bool:
        """An `AgentTool` discards its child's session, so nothing could resume that."""
        return context.get_invocation_context()._parent_invocation_id is None

    def _enter(self, context: Context, agent: BaseAgent, place: str) -> Guard:
        kit, name, branch = self.kit, agent.name, context.branch
        if caller := _caller(context, branch, name):
            return kit.spawn(self._find(context, *caller[:2]), name, call_id=caller[2])
        # A parent that is no LlmAgent starts its children itself, on its branch or below it.
        above = agent.parent_agent
        for outer in _outward(branch) if above and not isinstance(above, LlmAgent) else ():
            if above and (parent := self._find(context, outer, above.name)):
                return kit.spawn(parent, name, call_id=place)
        first, *rest = _transfers_to(context, name)
        # A workflow's node has a path below the workflow's own.
        guard = kit.start(first, call_id=place, nested=not rest and "/" in context.node_path)
        for each in rest:
            guard = kit.spawn(guard, each, call_id=place)
        return guard or kit.spawn(None, name)

    def _find(self, context: Context, branch: str | None, name: str) -> Guard | None:
        kit, place = self.kit, _place(context, branch)
        if guard := kit.recall((place, name)) or kit.reclaim(name, place):
            return guard
        # After a restart, only the ledger knows the agents of a resumed conversation.
        if caller := _caller(context, branch, name):
            return kit.reclaim(name, caller[2])
        run = kit.gate.current_run
        is_root = run and kit.gate.current is run.root and run.root.agent_id == name
        return run.root if run and is_root else None


def _place(context: Context, branch: str | None) -> str:
    return f"{context.session.id}/{branch or ''}"


def _outward(branch: str | None) -> Iterable[str | None]:
    parts = branch.split(".") if branch else []
    return (".".join(parts[:length]) or None for length in range(len(parts), -1, -1))


def _transfers_to(context: Context, name: str) -> list[str]:
    """The agents through which control came to `name`, for a session that a new run carries on."""
    chain: list[str] = []
    for event in context.session.events:
        if event.branch == context.branch and (receiver := event.actions.transfer_to_agent):
            chain = chain[: chain.index(event.author)] if event.author in chain else []
            chain = [*chain, event.author, receiver]
            chain = chain[: chain.index(receiver) + 1]
    return chain if chain[-1:] == [name] else [name]


def _caller(context: Context, branch: str | None, name: str) -> tuple[str | None, str, str] | None:
    """The branch, agent and call that started `name`, whose own branch ends in `name@<call id>`."""
    for event in reversed(context.session.events) if branch and f"{name}@" in branch else ():
        for call in event.get_function_calls():
            if call.id and f".{branch}".endswith(f".{name}@{call.id}"):
                return event.branch, event.author, call.id
    return None


def unguardable(nodes: Iterable[Any], seen: set[int] | None = None) -> dict[str, str]:
    """What can act below these agents and workflows with no tool callback."""
    seen = set() if seen is None else seen
    found: dict[str, str] = {}
    for node in nodes:
        if id(node) in seen:
            continue
        seen.add(id(node))
        tools = getattr(node, "tools", None) or []
        below = [*getattr(node, "sub_agents", ()), *getattr(getattr(node, "graph", 0), "nodes", ())]
        kinds = (kind for kind in type(node).__mro__ if kind.__module__.startswith("google.adk."))
        if isinstance(node, BaseAgent) and next(kinds) not in _LOCAL_AGENTS:
            found[node.name] = "its tools run outside ADK"
        if getattr(node, "code_executor", None):
            found[f"{node.name}.code_executor"] = "code runs with no tool callback"
        for tool in tools:
            if isinstance(tool, AgentTool) and not tool.include_plugins:
                found[tool.name] = HIDES_CALLS
            elif isinstance(tool, AgentTool):
                below.append(tool.agent)
            elif isinstance(tool, BaseTool) and _runs_at_the_provider(tool):
                found[tool.name] = "it has no body here: the provider or the request runs it"
        found |= unguardable(below, seen)
    return found


def _runs_at_the_provider(tool: BaseTool) -> bool:
    has_body = type(tool).run_async is not BaseTool.run_async
    return not has_body and type(tool).__name__ not in ("ExampleTool", "PreloadMemoryTool")
