"""A tool's result, as the engine reads it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from subgrant._plain import plain

_MOST_ITEMS = 1_000_000
_MOST_DEPTH = 64
_SCALARS = frozenset((str, int, float, bool, type(None)))


def copy_of(result: object) -> Any:
    """`result` as dicts, lists and scalars, with None for any part that is not data.

    A remote store's entry is written later, and a change made meanwhile must not reach it.
    """
    room = _MOST_ITEMS

    def copy(value: Any, depth: int) -> Any:
        nonlocal room
        if type(value) in _SCALARS:
            return value
        room -= len(value) if isinstance(value, dict | list | tuple) else 1
        if room < 0 or depth > _MOST_DEPTH:
            raise OverflowError
        if isinstance(value, dict):
            return {str(name): copy(member, depth + 1) for name, member in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return {each.name: copy(getattr(value, each.name), depth + 1) for each in fields}
        simpler = plain(value)
        if simpler is NotImplemented:
            return str.__str__(value) if isinstance(value, str) else None
        return copy(simpler, depth + 1)

    # The body has run. A result that cannot be read only vouches for nothing.
    with suppress(Exception):
        return copy(result, 0)
    return None


def texts_in(copy: Any) -> Iterator[str]:
    """Each text in what `copy_of` gave, and in any JSON text there."""
    if isinstance(copy, str):
        yield copy
        if (parsed := _parsed(copy)) is not copy:
            yield from texts_in(copy_of(parsed))
    elif isinstance(copy, dict | list):
        for item in copy.values() if isinstance(copy, dict) else copy:
            yield from texts_in(item)


def mcp_value(result: Any) -> Any:
    """The tool's own value in an MCP result, be that a mapping or an object. An error has none."""
    if _member(result, "isError", "is_error"):
        return None
    value = _member(result, "structuredContent", "structured_content")
    if value is None:
        value = _parsed(text_value(_member(result, "content") or ()))
    # Python's servers put a value that is no mapping under "result".
    return value["result"] if isinstance(value, dict) and list(value) == ["result"] else value


def mcp_annotations(annotations: Any) -> dict[str, Any]:
    """The part of a tool's description that its MCP annotations make, in the wire's spelling."""
    if annotations and not isinstance(annotations, Mapping):
        annotations = annotations.model_dump(by_alias=True)
    given = {name: hint for name, hint in (annotations or {}).items() if hint is not None}
    return {"annotations": given} if given else {}


def text_value(blocks: Any) -> Any:
    """What the text blocks of some content hold: one value, or a list with one for each block."""
    texts = [_member(block, "text") for block in blocks if _member(block, "type") == "text"]
    return texts[0] if len(texts) == 1 else [_parsed(text) for text in texts]


def _parsed(text: Any) -> Any:
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _member(owner: Any, *spellings: str) -> Any:
    is_mapping = isinstance(owner, Mapping)
    found = (owner.get(name) if is_mapping else getattr(owner, name, None) for name in spellings)
    return next((each for each in found if each is not None), None)
