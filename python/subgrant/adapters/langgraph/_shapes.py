"""What can be told of a graph before it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph

from subgrant.adapters._kit.extend import walk
from subgrant.adapters._kit.hosted import HOSTED
from subgrant.adapters.langgraph._marks import has_langflow_guard, kit_of

ON_A_SERVER = "it runs on another server"

_DEFAULT_NAME = "LangGraph"
_CREATE_AGENT = "langchain.agents.factory"
_CREATE_REACT_AGENT = "langgraph.prebuilt.chat_agent_executor"
_DEEP_SUB_AGENTS = "deepagents.middleware.subagents"
_DEEP_REMOTE_TASK = ("deepagents.middleware.async_subagents", "start_async_task")


@dataclass(frozen=True)
class Shape:
    """A graph, or an `AgentExecutor`."""

    name: str | None
    # Made by an agent factory. A graph that was built by hand may be an agent or a workflow.
    is_prebuilt: bool
    tools: list[BaseTool]
    has_protected_tool_node: bool = False
    nodes: Mapping[str, Any] = field(default_factory=dict)
    # The node that it always begins with, if there is just one.
    entry: str | None = None

    @staticmethod
    def of(graph: Pregel[Any, Any, Any, Any]) -> Shape:
        # deepagents renames a compiled sub-agent through its config.
        name = (graph.config or {}).get("metadata", {}).get("lc_agent_name") or graph.name
        parts = [node.bound for node in graph.nodes.values()]
        tool_nodes = [part for part in parts if isinstance(part, ToolNode)]
        edges = graph.builder.edges if isinstance(graph, CompiledStateGraph) else ()
        entries = [end for start, end in edges if start == START]
        return Shape(
            name=None if name == _DEFAULT_NAME else name,
            is_prebuilt=any(
                _module(part) in (_CREATE_AGENT, _CREATE_REACT_AGENT) for part in parts
            ),
            tools=[tool for node in tool_nodes for tool in node.tools_by_name.values()],
            has_protected_tool_node=any(kit_of(node) for node in tool_nodes),
            nodes=graph.nodes,
            entry=entries[0] if len(entries) == 1 else None,
        )

    @property
    def is_named_agent(self) -> bool:
        """Whether it has a name and tools. A protected `ToolNode` acts as the current agent."""
        return self.name is not None and bool(self.tools) and not self.has_protected_tool_node

    @property
    def has_langflow_guard(self) -> bool:
        """That guard checks the agent's calls, and has refused any tool that it does not wrap."""
        return any(has_langflow_guard(tool) for tool in self.tools)


def is_deep_task(tool: BaseTool) -> bool:
    """Whether this is the tool by which a deep agent runs its sub-agents."""
    return tool.name == "task" and _module(tool) == _DEEP_SUB_AGENTS


def unguardable(*parts: object) -> dict[str, str]:
    """What these graphs or tools, and all that they are known to run, have out of our reach."""
    found: dict[str, str] = {}

    def look(part: object) -> list[Any]:
        if isinstance(part, RemoteGraph):
            found[part.get_name()] = ON_A_SERVER
        elif isinstance(part, Pregel):
            shape = Shape.of(part)
            found.update(own_unguardable(shape))
            return [
                *shape.tools,
                *(each for node in part.nodes.values() for each in node.subgraphs),
            ]
        elif isinstance(part, BaseTool) and is_deep_task(part):
            graphs = _captured(part, "subagent_graphs")
            remote = [name for name in graphs if isinstance(graphs[name], RemoteGraph)]
            found.update(dict.fromkeys(remote, ON_A_SERVER))
            return [graph for name, graph in graphs.items() if name not in remote]
        return []

    walk(parts, look)
    return found


def agent_names(graph: Pregel[Any, Any, Any, Any]) -> list[str]:
    """The agents that this graph is known to run. One with no name goes by its node's."""
    names: list[str] = []

    def note(part: object) -> list[Any]:
        if not isinstance(part, Pregel):
            return []
        below = []
        for node, step in part.nodes.items():
            for inner in (each for each in step.subgraphs if isinstance(each, Pregel)):
                shape = Shape.of(inner)
                if shape.is_prebuilt or shape.tools:
                    names.append(shape.name or node)
                below.append(inner)
        for task in filter(is_deep_task, Shape.of(part).tools):
            graphs = _captured(task, "subagent_graphs")
            names.extend(graphs)
            below += graphs.values()
        return below

    walk([graph], note)
    return names


def own_unguardable(shape: Shape) -> dict[str, str]:
    """By name, why each is out of reach. It leaves out the graphs that this one runs."""
    found: dict[str, str] = {}
    if any(_module(node.bound) == _CREATE_AGENT for node in shape.nodes.values()):
        found |= hosted_tools(_captured(shape.nodes["model"].bound, "default_tools"))
    for tool in shape.tools:
        if (_module(tool), tool.name) == _DEEP_REMOTE_TASK:
            found |= dict.fromkeys(_captured(tool, "agent_map"), ON_A_SERVER)
    return found


def hosted_tools(tools: Iterable[object]) -> dict[str, str]:
    hosted = (tool for tool in tools if isinstance(tool, Mapping))
    names = (tool.get("name") or tool.get("type") or next(iter(tool), "") for tool in hosted)
    return dict.fromkeys(names, HOSTED)


def _module(part: object) -> str | None:
    return getattr(getattr(part, "func", None), "__module__", None)


def _captured(part: Any, name: str) -> Any:
    """A variable of the factory that made this node or tool, which keeps it nowhere else."""
    names, cells = part.func.__code__.co_freevars, part.func.__closure__
    if name not in names:
        raise RuntimeError(
            f"subgrant cannot guard this version: {part.func.__qualname__} has no {name!r}. "
            "Install the version that the adapter's page names, or upgrade subgrant."
        )
    return cells[names.index(name)].cell_contents
