"""What kind of tool an AG2 tool is: one that delegates, or one whose calls cannot be seen."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import ag2.agent
from ag2 import Agent, Toolkit
from ag2.tools.builtin import ToolSearchTool
from ag2.tools.dynamic import factory
from ag2.tools.final import FunctionTool
from ag2.tools.subagents import background
from ag2.tools.subagents.subagent_tool import SubagentTool
from ag2.tools.tool import Tool

from subgrant.adapters._kit.extend import require

# The `source` of the tools by which AG2 delegates, whose agents are in their closures.
BACKGROUND = f"function:{background.__name__}:"
DYNAMIC = f"function:{factory.__name__}:"
SUBTASK = "function:ag2.agent:_build_subtask_toolkit."


def probe() -> None:
    require(FunctionTool, "source")
    require(SubagentTool, "agent")
    require(ag2.agent, "_build_subtask_toolkit")


def source_of(tool: Any) -> str:
    return tool.source if isinstance(tool, FunctionTool) else ""


def child_of(tool: Any) -> Agent[Any] | None:
    if isinstance(tool, SubagentTool):
        return tool.agent
    return _enclosed(tool, "agent") if source_of(tool).startswith(BACKGROUND) else None


def leaves(tools: Iterable[Any]) -> Iterator[Any]:
    for tool in tools:
        if isinstance(tool, Toolkit | ToolSearchTool):
            yield from leaves(tool.tools)
        else:
            yield tool


def with_pools(tools: Iterable[Any]) -> Iterator[Any]:
    """`leaves`, and the tools that any of them lends to its dynamic agents."""
    for tool in leaves(tools):
        yield tool
        if source_of(tool).startswith(DYNAMIC):
            yield from with_pools(_enclosed(tool, "pool"))


def unguardable(tools: Iterable[Any]) -> dict[str, str]:
    unseen = [tool.name for tool in tools if isinstance(tool, Tool) and not is_seen(tool)]
    return dict.fromkeys(unseen, "its calls do not pass through a tool of AG2's own")


def is_seen(tool: Tool) -> bool:
    """Only a tool that is known to run through `__call__` is. A provider's tools have none."""
    if isinstance(tool, FunctionTool):
        return True
    register = type(tool).register
    if register is Tool.register or not register.__module__.startswith("ag2.tools."):
        return False
    return callable(tool) or isinstance(getattr(tool, "_tool", None), FunctionTool)


def _enclosed(tool: FunctionTool, name: str) -> Any:
    variables = inspect.getclosurevars(tool.model.call).nonlocals
    if name not in variables:
        raise RuntimeError(f"subgrant cannot guard this version: {tool.name!r} has no {name!r}")
    return variables[name]
