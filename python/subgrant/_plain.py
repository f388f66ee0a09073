"""Well-known types as built-in values, for the snapshot of a call's arguments.

Types are matched exactly, because a subclass could show a rule one value and the tool another.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from enum import Enum
from typing import Any


def _exact_float(number: Any) -> Any:
    rounded = float(number)
    return rounded if type(number)(repr(rounded)) == number else NotImplemented


def _sorted_set(items: Any) -> Any:
    kinds = {type(item) for item in items}
    return sorted(items) if kinds <= {str} or kinds <= {int, float} else NotImplemented


def _iso(moment: Any) -> Any:
    # Any other time zone is the value's own code.
    zone = type(getattr(moment, "tzinfo", None))
    known = zone.__module__ in ("builtins", "datetime", "zoneinfo", "pydantic_core._pydantic_core")
    return moment.isoformat() if known else NotImplemented


def _items(mapping: Any) -> Any:
    items = list(dict.items(mapping))
    return dict(items) if all(type(name) is str for name, _ in items) else NotImplemented


_CONVERSIONS: list[tuple[str, tuple[str, ...], Callable[[Any], Any]]] = [
    ("builtins", ("set", "frozenset"), _sorted_set),
    ("collections", ("OrderedDict", "defaultdict"), _items),
    ("datetime", ("date", "datetime", "time"), _iso),
    ("decimal", ("Decimal",), _exact_float),
    (
        "numpy",
        ("bool_", "float32", "float64", "int32", "int64", "str_"),
        lambda value: value.item(),
    ),
    ("pathlib", ("PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"), str),
    ("pydantic.networks", ("AnyHttpUrl", "AnyUrl", "HttpUrl"), str),
    ("uuid", ("UUID",), str),
]


def plain(value: Any) -> Any:
    """`value` one step nearer to JSON, or `NotImplemented`."""
    kind = type(value)
    for module, names, convert in _CONVERSIONS:
        if any(kind is getattr(sys.modules.get(module), name, None) for name in names):
            return convert(value)
    if issubclass(kind, Enum):
        return vars(Enum)["__dict__"].__get__(value)["_value_"]
    model = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    if model is not None and type.__subclasscheck__(model, kind):
        slots = vars(model)
        extra = slots["__pydantic_extra__"].__get__(value) or {}
        return {**extra, **slots["__dict__"].__get__(value)}
    return NotImplemented
