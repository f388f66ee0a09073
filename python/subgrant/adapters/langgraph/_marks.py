"""Notes which objects were given to `protect`."""

from __future__ import annotations

from typing import Any

from langchain_core.tools import BaseTool

from subgrant.adapters._kit import Kit
from subgrant.adapters._kit.extend import require_same_gate

MODULE = "subgrant.adapters.langgraph"
# Set on the functions of a tool that a Langflow guard has wrapped.
LANGFLOW_GUARD = "_subgrant_langflow_guard"


def mark(target: object, kit: Kit) -> None:
    """Give `target` a subclass that holds the kit. A copy of a graph keeps only its class."""
    if earlier := kit_of(target):
        require_same_gate(earlier, kit)
        if not (kit.unguarded or kit.raises or kit.runs):
            # Protecting it again, with no options, must not drop those that its factory had.
            return
    base: Any = type(target)
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
    marked = type(base)(base.__name__, (base,), names)
    # Afterwards, since pydantic would take it for a private attribute of each instance.
    marked._subgrant = kit
    object.__setattr__(target, "__class__", marked)


def has_langflow_guard(tool: BaseTool) -> bool:
    function, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    return hasattr(function, LANGFLOW_GUARD) or hasattr(coroutine, LANGFLOW_GUARD)


def kit_of(target: object) -> Kit | None:
    kit: Kit | None = getattr(type(target), "_subgrant", None)
    return kit
