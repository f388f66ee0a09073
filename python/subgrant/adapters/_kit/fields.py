"""For frameworks that call a tool through pydantic."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from pydantic.fields import FieldInfo

from subgrant._tool import defaults_of


def validated_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """A function's defaults, where `Field(7)` stands for 7."""
    defaults = defaults_of(inspect.signature(function))
    for name, value in defaults.items():
        if isinstance(value, FieldInfo):
            defaults[name] = None if value.is_required() or value.default_factory else value.default
    return defaults
