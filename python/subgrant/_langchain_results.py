"""What a LangChain tool's function returned, before LangChain turns it into a message.

Import this only once `langchain_core` is loaded.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, base

from subgrant._frames import Watch
from subgrant._results import mcp_value, text_value
from subgrant.adapters._kit.extend import require_parameters, wrap_once

_awaited: ContextVar[Returned | None] = ContextVar("subgrant returned", default=None)


class Returned:
    """A block in which `tool` runs. With no `watch`, nobody reads its result and this is idle."""

    def __init__(self, tool: BaseTool | None, watch: Watch | None) -> None:
        self.tool = tool if watch else None
        # What it returned, and the id of its call.
        self.noted: tuple[Any, str | None] | None = None

    def __enter__(self) -> Returned:
        if self.tool is not None:
            self._token = _awaited.set(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self.tool is not None:
            _awaited.reset(self._token)

    def value(self, result: Any) -> Any:
        """The tool's own value, given what its caller got. An error has none."""
        return _bare(*(self.noted or (result, None)))


def note_returned_values() -> None:
    require_parameters(base, "_format_output", "content", "artifact", "name", "status")
    wrap_once(base, "_format_output", _noting)


def _noting(format_output: Callable[..., Any]) -> Callable[..., Any]:
    def noting(content: Any, artifact: Any, tool_call_id: Any, name: str, status: str) -> Any:
        awaited = _awaited.get()
        if awaited and awaited.tool and awaited.tool.name == name:
            value = content
            # This is where the MCP adapters put a result's structured content.
            if isinstance(artifact, Mapping) and "structured_content" in artifact:
                value = mcp_value({**artifact, "content": content})
            awaited.noted = (value if status == "success" else None, tool_call_id)
        return format_output(content, artifact, tool_call_id, name, status)

    return noting


def _bare(value: Any, call_id: str | None) -> Any:
    if type(value).__module__ == "langgraph.types":
        # A `Command` may carry the whole conversation, in which only this call's message counts.
        update = getattr(value, "update", None)
        messages = update.get("messages") if isinstance(update, Mapping) else update
        messages = messages if isinstance(messages, list) else []
        own = (each for each in messages if getattr(each, "tool_call_id", "") == call_id)
        value = next(own, None)
    if isinstance(value, ToolMessage):
        value = value.content if value.status == "success" else None
    is_blocks = isinstance(value, list) and value and all(map(_is_text_block, value))
    return text_value(value) if is_blocks else value


def _is_text_block(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    return item.get("type") == "text" and item.keys() <= {"type", "text", "id", "annotations"}
