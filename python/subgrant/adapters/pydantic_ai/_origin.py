"""The user's words, a tool's own value and its description, out of Pydantic AI's types."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    TextContent,
    ToolReturn,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from subgrant.adapters._kit import Messages, mcp_annotations


def said(ctx: RunContext[Any]) -> Messages:
    prompts = [*_earlier_prompts(ctx.messages), ctx.prompt]
    return Messages(_text(prompt) for prompt in prompts if prompt)


def _earlier_prompts(history: list[ModelMessage]) -> Iterator[Any]:
    """What a tool returns as `content`, or enqueues, is a user prompt too, later in its run."""
    runs = set()
    for message in history:
        is_first = message.run_id is None or message.run_id not in runs
        runs.add(message.run_id)
        if not isinstance(message, ModelRequest) or not is_first:
            continue
        if not any(hasattr(part, "tool_call_id") for part in message.parts):
            yield from (part.content for part in message.parts if type(part) is UserPromptPart)


def _text(prompt: Any) -> str:
    """A prompt is text, or a list of texts and files. The user's text has no metadata."""
    parts = [prompt] if isinstance(prompt, str) else prompt
    bare = (p.content if isinstance(p, TextContent) and p.metadata is None else p for p in parts)
    return "\n".join(part for part in bare if isinstance(part, str))


def own_value(result: Any) -> Any:
    return result.return_value if isinstance(result, ToolReturn) else result


def describe(tool: ToolDefinition) -> dict[str, Any]:
    about = {"description": tool.description or "", "schema": tool.parameters_json_schema}
    own = tool.annotations
    hints = own and {
        "readOnlyHint": own.read_only,
        "destructiveHint": own.destructive,
        "idempotentHint": own.idempotent,
        "openWorldHint": own.open_world,
    }
    return about | mcp_annotations(hints)
