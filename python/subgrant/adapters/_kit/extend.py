"""Reaching into a framework with no hook: wrapping its entry points, and probing for them."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterable
from functools import wraps
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subgrant.adapters._kit import Kit

_METHODS = (FunctionType, classmethod, property)
_wrapped: set[tuple[object, str, str]] = set()
_wrapping = threading.Lock()


def walk(tops: Iterable[Any], guard: Callable[[Any], Iterable[Any]]) -> None:
    """Call `guard` once on each of `tops` and on all that it returns, even in a cycle."""
    seen: dict[int, Any] = {}
    waiting = list(tops)
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen[id(each)] = each
            waiting.extend(guard(each))


def require_overridden(base: type, overrides: type) -> None:
    """An override of a method that a release has renamed would never be called."""
    require(base, *(name for name, each in vars(overrides).items() if isinstance(each, _METHODS)))


def wrap_once(owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    """Replace a function of a class or a module by `wrap(function)`, for the whole process.

    The wrapper must only call the function where `adopt` gives None.
    """
    require(owner, name)
    with _wrapping:
        if (key := (owner, name, f"{wrap.__module__}.{wrap.__qualname__}")) in _wrapped:
            return
        found = inspect.getattr_static(owner, name)
        if isinstance(found, classmethod | staticmethod):
            setattr(owner, name, type(found)(wraps(found.__func__)(wrap(found.__func__))))
        else:
            # Looked up as a caller would. OpenTelemetry's wrappers are descriptors, which find
            # `self` among the arguments only then.
            function = getattr(owner, name)
            setattr(owner, name, wraps(function)(wrap(function)))
        _wrapped.add(key)


def require_same_gate(earlier: Kit, kit: Kit) -> None:
    if earlier.gate is not kit.gate:
        raise ValueError("this agent is already protected by another gate")


def require(target: object, *names: str) -> None:
    """Fail where a private name that an adapter needs is gone, which would leave calls unseen."""
    if gone := [name for name in names if not hasattr(target, name)]:
        where = target.__name__ if isinstance(target, type | ModuleType) else type(target).__name__
        raise _missing(where, gone[0])


def require_own(owner: type, *names: str) -> None:
    """`require`, where a base class or a protocol has a stub that would hide the loss."""
    if gone := [name for name in names if name not in vars(owner)]:
        raise _missing(owner.__name__, gone[0])


def require_fields(model: Any, *names: str) -> None:
    """`require`, for a pydantic model, whose fields are not attributes of its class."""
    if gone := [name for name in names if name not in model.model_fields]:
        raise _missing(model.__name__, gone[0])


def require_parameters(owner: object, name: str, *parameters: str) -> None:
    """`require`, for a function whose wrapper reads these arguments and passes on any others."""
    require(owner, name)
    known = inspect.signature(getattr(owner, name)).parameters
    if gone := [each for each in parameters if each not in known]:
        raise _missing(name, gone[0])


def _missing(where: str, name: str) -> RuntimeError:
    return RuntimeError(
        f"subgrant cannot guard this version: {where} has no {name!r}. "
        "Install the version that the adapter's page names, or upgrade subgrant."
    )
