"""The defaults of a tool's function, which rules judge in place of omitted arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

# Besides `__signature__`, the attributes by which a function has another signature than its code's.
_OVERRIDES = frozenset(("__text_signature__", "__partialmethod__", "_partialmethod"))
# Wrappers may form a loop, which `inspect` then reports.
_MOST_WRAPPERS = 100


def defaults_of(signature: inspect.Signature) -> dict[str, Any]:
    parameters = signature.parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def function_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """`defaults_of` its signature, which is slower to make than a call is to check.

    So an ordinary function's are read from the function. None are kept, since they may be changed.
    """
    inner = function.__func__ if type(function) is MethodType else function
    if type(inner) is FunctionType and not vars(inner):
        return _in_code(inner)
    for _ in range(_MOST_WRAPPERS):
        if type(inner) is not FunctionType or not _OVERRIDES.isdisjoint(own := vars(inner)):
            break
        if "__signature__" in own:
            if type(declared := own["__signature__"]) is inspect.Signature:
                return defaults_of(declared)
            break
        if "__wrapped__" not in own:
            return _in_code(inner)
        inner = own["__wrapped__"]
    return defaults_of(inspect.signature(function))


def _in_code(function: FunctionType) -> dict[str, Any]:
    if not (positional := function.__defaults__):
        return dict(function.__kwdefaults__ or ())
    code = function.__code__
    # They belong to the last positional parameters.
    names = reversed(code.co_varnames[: code.co_argcount])
    return dict(zip(names, reversed(positional), strict=False)) | (function.__kwdefaults__ or {})
