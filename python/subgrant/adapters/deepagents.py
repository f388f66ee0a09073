"""deepagents: `protect(create_deep_agent, gate)` guards the agent and all its sub-agents."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakSet

from deepagents import SubAgentMiddleware
from deepagents._models import resolve_model
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from deepagents.profiles.harness.harness_profiles import _harness_profile_for_model
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._tool_node import RETURNS, AsyncHandler, Handler, Result
from subgrant.adapters.langgraph import (
    _UNPROTECTED,
    _agent_factory,
    _AgentChecks,
    _guard_agent,
    _is_guarded,
    _Lifecycle,
    _tool_nodes,
)

__all__ = ["protect"]

_T = TypeVar("_T")
# The replacements for default middleware that deepagents passes on to `general-purpose`.
_INHERITED = {"Filesystem", "Summarization", "PatchToolCalls", "Skills"}
_guarded: WeakSet[SubAgentMiddleware[Any, Any]] = WeakSet()


def protect(
    target: _T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> _T:
    """Return `create_deep_agent`, or `SubAgentMiddleware`, as a factory of guarded agents.

    `agents` lists the compiled sub-agents whose hand-written nodes use `@gate.tool`.
    """
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="wrap_tool_call", returns=RETURNS, **options)
    if isinstance(target, type) and issubclass(target, SubAgentMiddleware):
        before = partial(_guard_subagents, kit)
        return cast(_T, kit.factory(target, before=before, after=_mark))
    if not callable(target) or "subagents" not in inspect.signature(target).parameters:
        usage = "protect(create_deep_agent, gate)(model=...)"
        raise TypeError(f"a built deep agent hides its sub-agents, so protect the factory: {usage}")
    return cast(_T, _agent_factory(target, partial(_guard_top, kit)))


class _DeepChecks(_AgentChecks):
    """Treats `task` as a hand-off, and looks ahead to the edits of `interrupt_on`'s reviewer."""

    def __init__(
        self, kit: Kit, lifecycle: _Lifecycle, *, reviewed: bool, known_as: Mapping[str, str]
    ) -> None:
        super().__init__(kit, lifecycle)
        self._known_as = known_as
        # deepagents puts the review inside us. One that asks nothing still applies recorded edits.
        self._review = HumanInTheLoopMiddleware[Any, Any, Any]({}) if reviewed else None

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        return super().wrap_tool_call(self._edited(request), handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        return await super().awrap_tool_call(self._edited(request), handler)

    def handoff_of(self, request: ToolCallRequest) -> tuple[str, str] | None:
        tool, args = request.tool, request.tool_call["args"]
        origin = getattr(getattr(tool, "func", None), "__module__", None)
        if tool is not None and tool.name == "task" and origin == SubAgentMiddleware.__module__:
            return str(args.get("subagent_type")), str(args.get("description", ""))
        return super().handoff_of(request)

    def spawn(self, guard: Guard | None, request: ToolCallRequest, agent: str, task: str) -> Guard:
        child = super().spawn(guard, request, agent, task)
        if agent in self._known_as:
            self.kit.table(child)["known as", child.node_id] = self._known_as[agent]
        return child

    def _edited(self, request: ToolCallRequest) -> ToolCallRequest:
        seen = [request]

        def note(edited: ToolCallRequest) -> Result:
            seen.append(edited)
            return Command()

        if self._review:
            self._review.wrap_tool_call(request, note)
        return seen[-1]


class _Vacancy(AgentMiddleware[Any, Any, Any]):
    """Displaces the checks that a fork inherits by name, which would precede its own middleware."""

    name = _AgentChecks.name


def _guard_top(kit: Kit, top: dict[str, Any]) -> None:
    specs = list(top.get("subagents") or ())
    inline = {spec["name"] for spec in specs if "graph_id" not in spec}
    if GENERAL_PURPOSE_SUBAGENT["name"] not in inline:
        specs[:0] = _general_purpose(top)
    top["subagents"] = specs
    _guard_subagents(kit, top)
    _guard_spec(kit, top, {})


def _guard_subagents(kit: Kit, parent: dict[str, Any]) -> None:
    specs = parent["subagents"] = [dict(spec) for spec in parent["subagents"]]
    for spec in specs:
        if "graph_id" in spec:
            kit.cannot_guard({spec["name"]: "it runs on another server"})
        elif "runnable" not in spec:
            _guard_spec(kit, spec, parent)
        elif not _is_guarded(graph := spec["runnable"]):
            is_hand_written = graph in kit.agents and not _tool_nodes(graph)
            kit.cannot_guard({} if is_hand_written else {spec["name"]: _UNPROTECTED})


def _guard_spec(kit: Kit, spec: dict[str, Any], parent: Mapping[str, Any]) -> None:
    listed = spec.get("middleware") or ()
    for each in listed:
        if isinstance(each, SubAgentMiddleware) and each not in _guarded:
            why = "its middleware was built without protect(SubAgentMiddleware, gate)"
            kit.cannot_guard(dict.fromkeys(sorted(each.subagent_names), why))
    settings = {**parent, **spec}
    asks = any(rule.mode == "interrupt" for rule in settings.get("permissions") or ())
    compiled = (each for each in spec.get("subagents", ()) if "runnable" in each)
    known_as = {each["name"]: each["runnable"].get_name() for each in compiled}
    reviewed = asks or bool(settings.get("interrupt_on"))
    _guard_agent(partial(_DeepChecks, reviewed=reviewed, known_as=known_as), kit, spec)
    if spec.get("mode") == "fork":
        spec["middleware"][-1].name = "subgrant_fork_checks"
        spec["middleware"].insert(1, _Vacancy())


def _general_purpose(top: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The sub-agent that deepagents would add out of our reach, unless a profile turns it off."""
    spec: dict[str, Any] = {**GENERAL_PURPOSE_SUBAGENT, "skills": top.get("skills")}
    listed = top.get("middleware") or ()
    spec["middleware"] = [m for m in listed if m.name.removesuffix("Middleware") in _INHERITED]
    if (model := top.get("model")) is not None:
        name = model if isinstance(model, str) else None
        wanted = _harness_profile_for_model(resolve_model(model), name).general_purpose_subagent
        if wanted is not None and wanted.enabled is False:
            return []
        for key in ("description", "system_prompt"):
            spec[key] = getattr(wanted, key, None) or spec[key]
    return [spec]


def _mark(middleware: SubAgentMiddleware[Any, Any]) -> SubAgentMiddleware[Any, Any]:
    _guarded.add(middleware)
    return middleware
