"""For frameworks that are extended by subclassing, and have no hook around an agent's run."""

from __future__ import annotations

import types
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from subgrant._native import Guard
from subgrant.adapters._kit import Kit, iterate, iterate_async

T = TypeVar("T")

_turn: ContextVar[Turn | None] = ContextVar("subgrant_turn", default=None)


def extend(target: object, mixin: type, kit: Kit, **members: object) -> bool:
    """Make `target` an instance of a subclass that puts `mixin` first. False if it is already.

    The kit is kept on the class, as `_subgrant`, so that a copy made from the class has it too.
    """
    base = type(target)
    if issubclass(base, mixin):
        if getattr(base, "_subgrant").gate is not kit.gate:  # noqa: B009
            raise ValueError(f"this {base.__name__} is already protected by another gate")
        return False

    def subclass(*bases: type) -> type:
        names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
        return types.new_class(base.__name__, bases, exec_body=lambda body: body.update(names))

    # Python changes an object's class only if the new class's first base has the same layout.
    made = subclass(subclass(base), mixin, base)
    # Set afterwards, since a metaclass would take them for fields or tools.
    for name, member in {"_subgrant": kit, **members}.items():
        type.__setattr__(made, name, member)
    object.__setattr__(target, "__class__", made)
    return True


def require(owner: type, *names: str) -> None:
    """Refuse to start if the framework has dropped a private method that an adapter overrides."""
    for name in names:
        if not hasattr(owner, name):
            raise RuntimeError(
                f"subgrant needs {owner.__module__}.{owner.__name__}.{name}, which this version "
                "lacks. Install the version that the adapter's page names, or upgrade subgrant."
            )


class Turn:
    """One run of one agent, from the call that starts it to its last result."""

    def __init__(self, kit: Kit, guard: Guard | None, agent: object = None) -> None:
        self.guard = guard
        self.agent = agent
        self.stays_live = False
        self._kit = kit
        self._run = kit.gate.current_run
        self._is_child = guard is not kit.gate.current
        self.is_top = Turn.current(kit) is None

    @staticmethod
    def current(kit: Kit) -> Turn | None:
        turn = _turn.get()
        return turn if turn and turn._run is kit.gate.current_run else None

    @contextmanager
    def scope(self, *, busy: bool = True) -> Iterator[None]:
        """Act as this turn's agent, on any thread. An agent that starts while `busy` is a child."""
        outer = _turn.get()
        _turn.set(self)
        try:
            with self._kit.gate._within(self._run, self.guard, busy=busy):
                yield
        finally:
            if _turn.get() is self:
                _turn.set(outer)

    @contextmanager
    def ending(self, *, if_failed: bool = False) -> Iterator[None]:
        """End the turn with the block or, for a block that only starts it, `if_failed`."""
        try:
            yield
        except Exception:
            self.end()
            raise
        except BaseException:
            self.complete()
            raise
        if not if_failed:
            self.end()

    def end(self) -> None:
        """Complete the agent. The top one also raises the refusal that halted the run, if any."""
        self.complete()
        if self.is_top:
            self._kit.stop_if_halted()

    def complete(self) -> None:
        if self.guard is not None and self._is_child and not self.stays_live:
            self._kit.complete(self.guard)

    def stream(self, items: Iterable[T]) -> Generator[T, None, None]:
        with self.ending():
            yield from iterate(items, self.scope)

    async def stream_async(self, items: AsyncIterable[T]) -> AsyncGenerator[T, None]:
        with self.ending():
            async for item in iterate_async(items, self.scope):
                yield item
