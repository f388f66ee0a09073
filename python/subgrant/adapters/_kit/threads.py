"""Follows a run into the threads that its code starts.

A new thread has an empty context. A protected agent that runs there is denied everything, but one
that nobody protected would not be seen at all. So a thread keeps the frames of whoever started it,
or gave it its job, and `adopt` looks at those where the thread has none of its own.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

from subgrant._frames import Frame, frames
from subgrant._gate import Gate
from subgrant.adapters._kit.extend import wrap_once

T = TypeVar("T")
Frames = dict[Gate, Frame]

inherited: ContextVar[Frames] = ContextVar("subgrant inherited", default={})  # noqa: B039
# Only these are kept of the starter's context. All of it would keep alive what the framework has
# there, such as a database whose thread ends only when it is collected, and so never would.
_followed: list[ContextVar[Any]] = []
_starter: ContextVar[Mapping[ContextVar[Any], Any]] = ContextVar("subgrant starter", default={})  # noqa: B039
# A pool's thread outlives the job that caused it to start, and must inherit nothing from it.
_is_submitting = ContextVar("subgrant submitting", default=False)
# Each way to give a job to `multiprocessing`'s pool of threads. `apply` calls `apply_async`.
_POOL_METHODS = (
    "apply_async",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
    "imap",
    "imap_unordered",
)


def follow_threads() -> None:
    """Outside a run, these wrappers only call the original."""
    wrap_once(threading.Thread, "start", _following_start)
    # OpenTelemetry, which Strands turns on, gives timers a `start` that calls the unwrapped one.
    if "start" in vars(threading.Timer):
        wrap_once(threading.Timer, "start", _following_start)
    wrap_once(ThreadPoolExecutor, "submit", _following_submit)
    wrap_once(Future, "add_done_callback", _following_callback)
    for method in _POOL_METHODS:
        wrap_once(ThreadPool, method, _following_pool)


def followed(variable: ContextVar[T | None]) -> ContextVar[T | None]:
    """Have threads keep their starter's value of `variable`, for `starters_value`."""
    _followed.append(variable)
    return variable


def starters_value(variable: ContextVar[T | None]) -> T | None:
    """On a thread with no frames of its own, the value where it was started or given its job."""
    return None if frames.get() else _starter.get().get(variable)


def _following_start(start: Callable[..., None]) -> Callable[..., None]:
    def following(thread: threading.Thread, *args: Any, **kwargs: Any) -> None:
        if (seen := frames.get() or inherited.get()) and not _is_submitting.get():
            vars(thread)["run"] = _inheriting(seen, _run_once(thread))
        start(thread, *args, **kwargs)

    return following


def _run_once(thread: threading.Thread) -> Callable[[], None]:
    run = thread.run

    def run_and_let_go() -> None:
        # Whoever keeps the thread must not keep the run's ledger open with it.
        vars(thread).pop("run", None)
        run()

    return run_and_let_go


def _following_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    def following(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not (seen := frames.get() or inherited.get()):
            return submit(pool, job, *args, **kwargs)
        token = _is_submitting.set(True)
        try:
            return submit(pool, _inheriting(seen, job), *args, **kwargs)
        finally:
            _is_submitting.reset(token)

    return following


def _following_pool(give: Callable[..., Any]) -> Callable[..., Any]:
    def following(pool: Any, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        seen = frames.get() or inherited.get()
        return give(pool, _inheriting(seen, func) if seen else func, *args, **kwargs)

    return following


def _following_callback(add: Callable[..., None]) -> Callable[..., None]:
    """A future's callback runs on the thread that finished it, after the job has left."""

    def following(future: Any, fn: Callable[[Any], object]) -> None:
        if not (seen := frames.get() or inherited.get()):
            return add(future, fn)
        # A future keeps its callbacks, and must not keep the run's ledger open with them.
        waiting = [_inheriting(seen, fn)]
        return add(future, lambda done: waiting.pop()(done))

    return following


def _inheriting(seen: Frames, job: Callable[..., Any]) -> Callable[..., Any]:
    values = {each: each.get() for each in _followed} if frames.get() else _starter.get()

    def run(*args: Any, **kwargs: Any) -> Any:
        token, starter_token = inherited.set(seen), _starter.set(values)
        try:
            return job(*args, **kwargs)
        finally:
            inherited.reset(token)
            _starter.reset(starter_token)

    return run
