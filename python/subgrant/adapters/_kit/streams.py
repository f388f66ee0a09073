"""Streams whose producer and consumer act as different agents."""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Iterable,
    Iterator,
)
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Generic, TypeVar

from subgrant._frames import Within

T = TypeVar("T")
Scope = Callable[[], AbstractContextManager[None]]

_NO_BLOCK = nullcontext()


class Setting(Generic[T]):
    """A block in which `variable` has `value`, and which is inside `scope` if there is one."""

    __slots__ = ("_outer", "_scope", "_value", "_variable")

    def __init__(self, variable: ContextVar[T], value: T, scope: Within | None = None) -> None:
        self._variable, self._value, self._scope = variable, value, scope

    def __enter__(self) -> None:
        self._outer = self._variable.get()
        self._variable.set(self._value)
        if self._scope is not None:
            self._scope.__enter__()

    def __exit__(self, *exc_info: object) -> None:
        if self._scope is not None:
            self._scope.__exit__()
        # Not `reset`, since a stream may be closed in another context than it began in.
        self._variable.set(self._outer)


def iterate(items: Iterable[T], scope: Scope) -> Iterator[T]:
    """Take each item inside `scope()`, so that the consumer never runs as the producer's agent.

    One block serves every item, so it cannot be a `contextmanager`.
    """
    iterator, block = iter(items), scope()
    try:
        while True:
            with block:
                try:
                    item = next(iterator)
                except StopIteration:
                    return
            yield item
    finally:
        if close := getattr(iterator, "close", None):
            with block:
                close()


async def iterate_async(
    items: AsyncIterable[T], scope: Scope, around: AbstractContextManager[None] = _NO_BLOCK
) -> AsyncGenerator[T, None]:
    """As `iterate`, with the whole stream inside `around`, which spares its caller a generator."""
    with around:
        iterator, block = aiter(items), scope()
        try:
            while True:
                with block:
                    try:
                        item = await anext(iterator)
                    except StopAsyncIteration:
                        return
                yield item
        finally:
            if close := getattr(iterator, "aclose", None):
                with block:
                    await close()
