"""`@gate.tool`: plain functions, coroutines and generators as guarded tools."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING, Any

from subgrant._errors import AuthorityDenied
from subgrant._native import Permit, __version__
from subgrant._remote import record_soon

if TYPE_CHECKING:
    from subgrant._gate import Gate

Errors = tuple[type[BaseException], ...]

# What a model can send, and so no method's receiver.
_PLAIN = (str, int, float, bool, list, dict)

_ADAPTER = {"module": "subgrant", "version": __version__, "hook_path": "Gate.tool"}


def guard_function(gate: Gate, function: Callable[..., Any], name: str) -> Callable[..., Any]:
    signature = inspect.signature(function)
    defaults = defaults_of(signature)

    def request(capture: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = by_name(signature, args, kwargs)
        return {"args": named, "defaults": defaults, "capture": capture, "adapter": _ADAPTER}

    def call(*args: Any, **kwargs: Any) -> Any:
        permit = gate._admit(gate.current, name, **request("wrapper_sync", args, kwargs))
        with running(gate, permit):
            result = function(*args, **kwargs)
            if inspect.isgenerator(result) or inspect.isawaitable(result):
                record_soon(gate.current, permit.finish, state="deferred")
            return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        options = request("wrapper_async", args, kwargs)
        with running(gate, await gate._admit_async(gate.current, name, **options)):
            return await function(*args, **kwargs)

    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        permit = gate._admit(gate.current, name, **request("wrapper_sync", args, kwargs))
        with running(gate, permit):
            return (yield from function(*args, **kwargs))  # type: ignore[no-any-return]

    async def stream_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        options = request("wrapper_async", args, kwargs)
        with running(gate, await gate._admit_async(gate.current, name, **options)):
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


@contextmanager
def running(
    gate: Gate, permit: Permit, pauses: Errors = (), returns: Errors = ()
) -> Iterator[None]:
    """Bracket a tool's body and record how it ends. A denial raises before the body starts."""
    if not permit:
        raise AuthorityDenied(permit.decision, permit.message)
    root = gate._root
    try:
        yield
    except BaseException as error:
        if isinstance(error, pauses) or gate._is_pause(error):
            record_soon(root, permit.pause)
        elif isinstance(error, returns):
            record_soon(root, permit.finish)
        elif isinstance(error, Exception):
            record_soon(root, permit.finish, error)
        else:
            record_soon(root, permit.finish, state="abandoned")
        raise
    record_soon(root, permit.finish)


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
