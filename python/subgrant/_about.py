"""What an observed run records of a plain function that is a tool."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_origin

# Gives a tool's `description`, its input's JSON `schema`, and MCP's `annotations` if it has any.
About = Callable[[], Mapping[str, Any]]

_TYPES = {
    "bool": "boolean",
    "dict": "object",
    "float": "number",
    "int": "integer",
    "list": "array",
    "str": "string",
}


def describe(function: Callable[..., Any]) -> dict[str, Any]:
    """From its docstring and signature. Defaults are left out, since one may be a secret."""
    parameters = [
        each
        for position, each in enumerate(inspect.signature(function).parameters.values())
        if each.kind is not each.VAR_KEYWORD and (position > 0 or each.name not in ("self", "cls"))
    ]
    schema = {
        "type": "object",
        "properties": {each.name: _schema_of(each.annotation) for each in parameters},
        "required": [each.name for each in parameters if each.default is each.empty],
    }
    return {"description": inspect.getdoc(function) or "", "schema": schema}


def _schema_of(annotation: Any) -> dict[str, str]:
    if isinstance(annotation, str):
        name = annotation.partition("[")[0]
    else:
        name = getattr(get_origin(annotation) or annotation, "__name__", "")
    return {"type": _TYPES[name]} if name in _TYPES else {}
