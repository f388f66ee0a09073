"""The user's words, a tool's own value and its description, out of ADK's types."""

from __future__ import annotations

from typing import Any

from google.adk.events import Event
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from subgrant.adapters._kit import mcp_annotations, mcp_value

# How ADK begins another agent's words, which a remote agent gets in a message with the user's role.
_OTHER_AGENTS = "For context:"
_REQUEST_INPUT = "adk_request_input"


def said_in(message: types.Content | None) -> str | None:
    """Its text, and what a person typed in answer to a request for input."""
    if message is None or message.role not in (None, "user"):
        return None
    texts = []
    for part in message.parts or ():
        if part.text and part.text.startswith(_OTHER_AGENTS):
            break
        if part.text and not part.thought:
            texts.append(part.text)
        elif (answer := part.function_response) and answer.name == _REQUEST_INPUT:
            texts += (each for each in (answer.response or {}).values() if isinstance(each, str))
    return "\n".join(texts) or None


def answer_in(event: Event) -> list[Any]:
    if event.partial or event.author == "user":
        return []
    parts = event.content.parts if event.content else None
    return [event.output, *(part.text for part in parts or ())]


def own_value(tool: BaseTool, result: Any) -> Any:
    # ADK reports a failure as a result with this key.
    if isinstance(result, dict) and result.get("error"):
        return None
    return mcp_value(result) if hasattr(tool, "raw_mcp_tool") else result


def describe(tool: BaseTool) -> dict[str, Any]:
    about: dict[str, Any] = {"description": tool.description}
    if served := getattr(tool, "raw_mcp_tool", None):
        about |= mcp_annotations(served.annotations)
    if declared := tool._get_declaration():
        own = declared.parameters
        schema = own and own.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
        about["schema"] = declared.parameters_json_schema or schema or {}
    return about
