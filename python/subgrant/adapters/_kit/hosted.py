"""Tells which tools in a request to a model are run by its provider, where no check can reach."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

HOSTED = "the model's provider runs it"

# A call of these comes back for the app to run, and is checked there. A date may end the name.
_RUN_BY_THE_APP = (
    *("function", "custom", "namespace", "object", "tool_search", "computer"),
    *("bash_", "text_editor_", "memory_", "apply_patch", "local_shell"),
)
# With no `type`, a mapping that has one of these is the schema of a function.
_SCHEMA_KEYS = {"name", "title", "function", "toolSpec", "cachePoint"}


def hosted_in(settings: Mapping[str, Any]) -> dict[str, str]:
    """The provider's tools in a model's settings, or in the keywords of one request."""
    names = [name for tool in _items(settings.get("tools")) for name in _hosted_names(tool)]
    for server in _items(settings.get("mcp_servers")):
        names.append(_fields(server).get("name", "mcp_servers"))
    if settings.get("web_search_options") is not None:
        names.append("web_search")
    return dict.fromkeys(names, HOSTED)


def _hosted_names(tool: object) -> Iterator[str]:
    fields = _fields(tool)
    if isinstance(kind := fields.get("type"), str):
        if not kind.startswith(_RUN_BY_THE_APP):
            yield fields.get("name") or kind
    elif not _SCHEMA_KEYS & fields.keys():
        # Google gives each kind of tool a field of its own.
        given = (name for name, value in fields.items() if value is not None)
        yield from (name for name in given if not name.startswith(_RUN_BY_THE_APP))


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _fields(tool: object) -> Mapping[str, Any]:
    if type(tool).__module__.startswith("google.genai."):
        return vars(tool)
    return tool if isinstance(tool, Mapping) else {}
