"""Reads a flow's graph, for its user's words, and for what its guards would not see."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool
from lfx.custom.custom_component.component import Component
from lfx.graph.vertex.base import Vertex

from subgrant.adapters._kit import Messages
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.options import refuse_unless_accepted
from subgrant.adapters.langgraph._marks import LANGFLOW_GUARD

# The Agent's switches for the tools that it adds by itself, after ours.
_BUILT_IN = {
    "add_current_date_tool": "get_current_date",
    "add_calculator_tool": "evaluate_expression",
}


_NO_GUARD = "its tools pass through no guard"


def is_wired(vertex: Any, name: str) -> bool:
    return bool(vertex and any(edge.target_param == name for edge in vertex.incoming_edges))


def said_in(guard: Any, user_input: Any, *, is_first: bool) -> Messages:
    """The text of the flow's Chat Input, and a User Input that no agent or prompt has written."""
    vertices = guard.graph.vertices if guard and is_first else ()
    chats = (each for each in vertices if each.data.get("type") == "ChatInput" and _is_input(each))
    said = [each.params.get("input_value") for each in chats]
    edges = guard.incoming_edges if guard else ()
    sources = (edge.source_id for edge in edges if edge.target_param == "user_input")
    if all(_is_input(guard.graph.get_vertex(source)) for source in sources):
        said.append(user_input)
    return Messages(text for text in said if isinstance(text, str) and text)


def _is_input(vertex: Any) -> bool:
    return bool(vertex.is_input) and not vertex.incoming_edges


def ways_round(guard: Any) -> dict[str, str]:
    """The tools that the agents which get this guard's would also have, and that no guard sees."""
    found = {}
    for edge in guard.outgoing_edges if guard else ():
        if edge.source_handle.name != "guarded":
            continue
        agent = guard.graph.get_vertex(edge.target_id)
        for switch, tool in _BUILT_IN.items():
            if agent.params.get(switch):
                found[tool] = f"{agent.display_name} adds it; turn off {switch}"
        for other in agent.incoming_edges:
            if other.target_param == "tools" and other.source_handle.name != "guarded":
                name = guard.graph.get_vertex(other.source_id).display_name
                found[name] = f"it is wired straight to {agent.display_name}"
    return found


def agents_with_no_guard(guard: Any) -> dict[str, str]:
    """The flow's components that have tools and no guard. Its first guard answers for them."""
    vertices = guard.graph.vertices if guard and not is_wired(guard, "parent") else ()
    return {each.display_name: _NO_GUARD for each in vertices if _lacks_guard(each)}


def refuse_agents_with_no_guard() -> None:
    """Langflow builds a component once its inputs are ready, which may be before any guard is."""
    wrap_once(Vertex, "build", _refusing)


def _refusing(build: Callable[..., Any]) -> Callable[..., Any]:
    async def refusing(vertex: Any, /, *args: Any, **kwargs: Any) -> Any:
        for guard in filter(_is_guard, vertex.graph.vertices):
            if not is_wired(guard, "parent") and _lacks_guard(vertex):
                accepted = guard.params.get("unguarded") or ()
                refuse_unless_accepted({vertex.display_name: _NO_GUARD}, accepted)
        return await build(vertex, *args, **kwargs)

    return refusing


def _lacks_guard(vertex: Any) -> bool:
    wired = [edge for edge in vertex.incoming_edges if edge.target_param == "tools"]
    has_built_in = any(vertex.params.get(switch) for switch in _BUILT_IN)
    if not (wired or has_built_in or _has_bare_tools(vertex)):
        return False
    has_guard = any(edge.source_handle.name == "guarded" for edge in wired)
    return not (has_guard or _is_guard(vertex) or _is_guarded_tool(vertex))


def _has_bare_tools(vertex: Any) -> bool:
    """A flow that is built in Python can give a component tools with no edge."""
    given = vertex.custom_component and vertex.custom_component._attributes.get("tools")
    tools = (
        (each for each in given if isinstance(each, BaseTool)) if isinstance(given, list) else ()
    )
    bodies = (getattr(tool, "func", None) or getattr(tool, "coroutine", None) for tool in tools)
    return not all(hasattr(body, LANGFLOW_GUARD) for body in bodies)


def require_probes() -> None:
    """With one of these renamed, an Agent's tools would be taken for none."""
    # Here, since it is slow to import.
    from lfx.components.models_and_agents.agent import AgentComponent

    require(Component, "_pre_run_setup")
    inputs = type("AgentComponent", (), dict.fromkeys(each.name for each in AgentComponent.inputs))
    require(inputs, "tools", *_BUILT_IN)


def _is_guard(vertex: Any) -> bool:
    # By both outputs, since a flow with no guard of ours must be left alone.
    return {"guarded", "held"} <= {output.get("name") for output in vertex.outputs}


def _is_guarded_tool(vertex: Any) -> bool:
    """An agent that only guards' tools can run is guarded when it starts, as a hand-off."""
    edges = vertex.outgoing_edges
    return bool(edges) and all(
        edge.target_param == "tools" and _is_guard(vertex.graph.get_vertex(edge.target_id))
        for edge in edges
    )
