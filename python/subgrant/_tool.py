"""`@gate.tool`: plain functions, coroutines and generators as guarded tools."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from subgrant import _frames
from subgrant._errors import AuthorityDenied
from subgrant._native import Guard, Permit, __version__
from subgrant._remote import record_soon

if TYPE_CHECKING:
    from subgrant._gate import Gate

# By package and class name, since hand-written nodes use `@gate.tool` without importing an adapter.
_PAUSES = {("langgraph", "GraphInterrupt")}

# What a model can send, and so no method's receiver.
_PLAIN = (str, int, float, bool, list, dict)

_ADAPTER = {"module": "subgrant", "version": __version__, "hook_path": "Gate.tool"}


def guard_function(gate: Gate, function: Callable[..., Any], name: str) -> Callable[..., Any]:
    signature = inspect.signature(function)
    defaults = defaults_of(signature)

    def checked(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Running:
        actor, named = _frames.current(gate).actor, by_name(signature, args, kwargs)
        if actor.claim(name, named, defaults):
            return _Running(None, None)
        options = {"defaults": defaults, "capture": "wrapper_sync", "adapter": _ADAPTER}
        return _Running(actor.guard, gate._admit(actor, name, named, **options))

    async def checked_async(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Running:
        actor, named = _frames.current(gate).actor, by_name(signature, args, kwargs)
        if actor.claim(name, named, defaults):
            return _Running(None, None)
        options = {"defaults": defaults, "capture": "wrapper_async", "adapter": _ADAPTER}
        return _Running(actor.guard, await gate._admit_async(actor, name, named, **options))

    def call(*args: Any, **kwargs: Any) -> Any:
        with checked(args, kwargs) as running:
            result = function(*args, **kwargs)
            if inspect.isgenerator(result) or inspect.isawaitable(result):
                running.defer()
            return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with await checked_async(args, kwargs):
            return await function(*args, **kwargs)

    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with checked(args, kwargs):
            return (yield from function(*args, **kwargs))  # type: ignore[no-any-return]

    async def stream_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with await checked_async(args, kwargs):
            async with aclosing(function(*args, **kwargs)) as items:
                async for item in items:
                    yield item

    wrapper: Callable[..., Any] = call
    if inspect.iscoroutinefunction(function):
        wrapper = call_async
    elif inspect.isgeneratorfunction(function):
        wrapper = stream
    elif inspect.isasyncgenfunction(function):
        wrapper = stream_async
    return functools.wraps(function)(wrapper)


class _Running:
    """Brackets a tool's body and records how it ends. A denial raises before the body starts.

    With no permit, an adapter has admitted this very call, and records its end.
    """

    def __init__(self, guard: Guard | None, permit: Permit | None) -> None:
        self._guard, self._permit = guard, permit

    def __enter__(self) -> _Running:
        if self._permit is not None and not self._permit:
            raise AuthorityDenied(self._permit.decision, self._permit.message)
        return self

    def defer(self) -> None:
        if self._permit is not None:
            record_soon(self._guard, self._permit.finish, state="deferred")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._permit is None:
            return
        if error is not None and is_pause(error):
            record_soon(self._guard, self._permit.pause)
        elif error is None or isinstance(error, Exception):
            record_soon(self._guard, self._permit.finish, error)
        else:
            record_soon(self._guard, self._permit.finish, state="abandoned")


def is_pause(error: BaseException) -> bool:
    """Whether a framework raised `error` to pause a run, which is no failure."""
    return any(
        (kind.__module__.partition(".")[0], kind.__name__) in _PAUSES
        for kind in type(error).__mro__
    )


def defaults_of(signature: inspect.Signature) -> dict[str, Any]:
    parameters = signature.parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def by_name(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments as rules name them: `**kwargs` spread out, and a method's receiver left out."""
    named: dict[str, Any] = {}
    for position, (name, value) in enumerate(signature.bind(*args, **kwargs).arguments.items()):
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            if repeated := named.keys() & value.keys():
                raise TypeError(f"got two values for the argument {repeated.pop()!r}")
            named.update(value)
        elif position > 0 or name not in ("self", "cls") or type(value) in _PLAIN:
            named[name] = value
    return named
