"""What a tool of a Langflow component is, and the value in what it returns."""

from __future__ import annotations

from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_function
from lfx.schema.data import Data
from lfx.schema.dataframe import DataFrame
from lfx.schema.message import Message

from subgrant.adapters._kit.values import without_mcp


def about(tool: Any) -> dict[str, Any]:
    schema = convert_to_openai_function(tool)["parameters"]
    return {"description": tool.description, "schema": schema}


def value_of(tool: Any, result: Any) -> Any:
    if tool.response_format == "content_and_artifact" and isinstance(result, tuple):
        result = result[0]
    return _unwrapped(without_mcp(result))


def _unwrapped(value: Any) -> Any:
    if isinstance(value, DataFrame):
        return value.to_dict(orient="records")
    if isinstance(value, list):
        return [_unwrapped(each) for each in value]
    if isinstance(value, Message):
        return value.text
    return value.data if isinstance(value, Data) else value
