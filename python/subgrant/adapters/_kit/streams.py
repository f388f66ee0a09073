"""Streams whose producer and consumer act as different agents."""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Iterable,
    Iterator,
)
from contextlib import AbstractContextManager
from typing import TypeVar

T = TypeVar("T")
Scope = Callable[[], AbstractContextManager[None]]


def iterate(items: Iterable[T], scope: Scope) -> Iterator[T]:
    """Take each item inside `scope()`, so that the consumer never runs as the producer's agent."""
    iterator = iter(items)
    try:
        while True:
            with scope():
                try:
                    item = next(iterator)
                except StopIteration:
                    return
            yield item
    finally:
        if close := getattr(iterator, "close", None):
            with scope():
                close()


async def iterate_async(items: AsyncIterable[T], scope: Scope) -> AsyncGenerator[T, None]:
    iterator = aiter(items)
    try:
        while True:
            with scope():
                try:
                    item = await anext(iterator)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        if close := getattr(iterator, "aclose", None):
            with scope():
                await close()
