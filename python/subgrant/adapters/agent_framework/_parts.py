"""What agents, tools and workflows hold, and which of them cannot be guarded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agent_framework import (
    Agent,
    BaseAgent,
    FunctionalWorkflowAgent,
    HistoryProvider,
    RawAgent,
    Workflow,
    WorkflowAgent,
)

from subgrant.adapters._kit.extend import require

# These call no tools. The agents of their workflow start in their place.
WORKFLOW_AGENTS = (WorkflowAgent, FunctionalWorkflowAgent)


def is_guardable(agent: object) -> bool:
    """Other subclasses of `RawAgent` stand for an agent that lives at a service."""
    return isinstance(agent, Agent) or type(agent) is RawAgent


def unguardable(agent: Any) -> dict[str, str]:
    if is_guardable(agent) or isinstance(agent, (Workflow, *WORKFLOW_AGENTS)):
        return {}
    return {agent.name or agent.id: "its tools run beyond function middleware"}


def only_talks(agent: Any, given: Mapping[str, Any]) -> bool:
    """`given` is the keywords of one run. Any provider but one of history may bring tools."""
    places = (agent.default_options, given, given.get("options") or {})
    has_tools = agent.mcp_tools or any(each.get("tools") for each in places)
    keeps_history = (isinstance(each, HistoryProvider) for each in agent.context_providers)
    return not has_tools and all(keeps_history)


def run_elsewhere(tools: Iterable[Any]) -> dict[str, str]:
    return {_name(each): "the framework does not run it" for each in tools}


def body_of(tool: Any) -> Any:
    return getattr(tool, "func", None)


def child_of(tool: Any) -> Any:
    if getattr(body_of(tool), "__qualname__", "").startswith("BaseAgent.as_tool."):
        require(tool, "_wrapped_agent")
    return getattr(tool, "_wrapped_agent", None)


def members_of(workflow: Workflow) -> list[Any]:
    """The agents and workflows that its executors hold, those of the first executor first."""
    executors = [workflow.get_start_executor(), *workflow.get_executors_list()]
    return [member for executor in executors for member in held_by(executor)]


def first_agent(workflow: Workflow) -> Any:
    first = next(iter(members_of(workflow)), None)
    inner = first.workflow if isinstance(first, WorkflowAgent) else first
    return (first_agent(inner) or first) if isinstance(inner, Workflow) else first


def held_by(holder: object) -> Iterator[Any]:
    """The agents and workflows in the attributes of an executor or a context provider."""
    for value in vars(holder).values():
        held = list(value.values()) if isinstance(value, Mapping) else value
        for each in held if isinstance(held, list | tuple | set) else [held]:
            if isinstance(each, BaseAgent | Workflow):
                yield each


def _name(tool: Any) -> str:
    fields = tool if isinstance(tool, Mapping) else getattr(tool, "__dict__", {})
    return str(fields.get("name") or fields.get("type") or type(tool).__name__)
