"""Follows a run into the threads that its code starts.

A new thread has an empty context. A protected agent that runs there is denied everything, but one
that nobody protected would not be seen at all. So a thread keeps the frames of whoever started it,
or gave it its job, and `adopt` looks at those where the thread has none of its own.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

from subgrant._frames import Frame, frames
from subgrant._gate import Gate
from subgrant.adapters._kit.extend import wrap_once

T = TypeVar("T")
Frames = Mapping[Gate, Frame]

inherited: ContextVar[Frames] = ContextVar("subgrant inherited", default={})  # noqa: B039
_starter: ContextVar[Context | None] = ContextVar("subgrant starter", default=None)
# A pool's thread outlives the job that caused it to start, and must inherit nothing from it.
_is_submitting = ContextVar("subgrant submitting", default=False)


def follow_threads() -> None:
    """Outside a run, both wrappers only call the original."""
    wrap_once(threading.Thread, "start", _following_start)
    wrap_once(ThreadPoolExecutor, "submit", _following_submit)


def starters_value(variable: ContextVar[T | None]) -> T | None:
    """On a thread with no frames of its own, the value where it was started or given its job."""
    context = None if frames.get() else _starter.get()
    while context is not None and not context.get(frames):
        context = context.get(_starter)
    return None if context is None else context.get(variable)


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


def _inheriting(seen: Frames, job: Callable[..., Any]) -> Callable[..., Any]:
    context = copy_context()

    def run(*args: Any, **kwargs: Any) -> Any:
        token, starter_token = inherited.set(seen), _starter.set(context)
        try:
            return job(*args, **kwargs)
        finally:
            inherited.reset(token)
            _starter.reset(starter_token)

    return run
