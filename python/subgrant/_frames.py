"""Carries each gate's actor in the context. Rust decides who is acting."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from subgrant._native import Actor

if TYPE_CHECKING:
    from subgrant._gate import Gate, Run
    from subgrant.adapters._kit import Turn


class Watch:
    """Kept for a call whose result will be read."""

    # Whether an agent worked inside the call. Its result may then be a model's text.
    has_run_agent = False

    def __init__(self) -> None:
        # What was returned inside the call, before a framework turned it into text.
        self.values: dict[object, object] = {}


class Frame(NamedTuple):
    """Who is acting for one gate, inside one block of code."""

    run: Run | None
    actor: Actor
    # The innermost agent that an adapter has started.
    turn: Turn | None = None
    outer: Frame | None = None
    # Set on the frame of a `with run:` block.
    opens_run: bool = False
    # The body of the `@gate.tool` call that the app's code is making, if it is in one.
    body: Actor | None = None
    # Set on the frame of a tool's body, if the run reads its result.
    watch: Watch | None = None


NOBODY = Frame(None, Actor())

# Each gate's innermost frame, the latest last. A mapping is replaced, never changed.
frames: ContextVar[dict[Gate, Frame]] = ContextVar("subgrant", default={})  # noqa: B039
# What a block was entered from, until it has been. It is never the value of `frames`.
_NOWHERE: dict[Gate, Frame] = {}


def current(gate: Gate) -> Frame:
    return frames.get().get(gate, NOBODY)


def acting(gate: Gate) -> Frame:
    """As `current`, for a call or an agent that starts here. Observing gives it a run."""
    return frames.get().get(gate) or stray(gate)


def stray(gate: Gate) -> Frame:
    """Who acts outside any run: nobody, unless the gate observes."""
    run = gate._outside.run(gate) if gate.mode == "observe" else None
    return Frame(run, Actor.entering(run.root)) if run else NOBODY


def enter_run(gate: Gate, run: Run, actor: Actor) -> Frame:
    """Begin a `with run:` block, which `leave` ends."""
    changed = frames.get().copy()
    frame = changed[gate] = Frame(run, actor, outer=changed.pop(gate, None), opens_run=True)
    frames.set(changed)
    return frame


def in_body(gate: Gate, body: Actor | None, watch: Watch | None) -> Within:
    """A block in which an agent that nobody protected starts under `body`, if there is one."""
    frame = acting(gate)
    return Within(gate, frame.run, frame.actor, frame.turn, watch, body)


@contextmanager
def outside(gate: Gate) -> Iterator[None]:
    """A block that is in no run of this gate. A token's run stays, since it bounds the request."""
    before = frames.get()
    run = current(gate).run
    if run is None or not run._from_token:
        frames.set({each: frame for each, frame in before.items() if each is not gate})
    try:
        yield
    finally:
        frames.set(before)


def around(innermost: Iterable[Frame]) -> Iterator[Frame]:
    """These frames, and all that they are inside."""
    frame: Frame | None
    for frame in innermost:
        while frame is not None:
            yield frame
            frame = frame.outer


def note_agent(innermost: Iterable[Frame]) -> None:
    """Say that an agent works inside these frames, so that no call around it vouches."""
    for frame in around(innermost):
        if frame.watch is not None:
            frame.watch.has_run_agent = True


def leave(gate: Gate, is_ours: Callable[[Frame], bool]) -> Frame | None:
    """Drop the innermost such frame, with any that a suspended generator left inside it."""
    # Not `ContextVar.reset`: a generator may end in another context than it began in. That
    # context keeps its own frame, since dropping it would lend it its parent's authority.
    frame = frames.get().get(gate)
    while frame is not None and not is_ours(frame):
        frame = frame.outer
    if frame is not None:
        changed = frames.get().copy()
        if frame.outer is None:
            del changed[gate]
        else:
            changed[gate] = frame.outer
        frames.set(changed)
    return frame


class Within:
    """A block that runs as one actor. It can be entered again once it has been left."""

    __slots__ = ("_actor", "_before", "_body", "_gate", "_inside", "_run", "_turn", "_watch")

    def __init__(
        self,
        gate: Gate,
        run: Run | None,
        actor: Actor,
        turn: Turn | None = None,
        watch: Watch | None = None,
        body: Actor | None = None,
    ) -> None:
        self._gate, self._run, self._actor, self._turn = gate, run, actor, turn
        self._watch, self._body = watch, body
        self._before = _NOWHERE

    def __enter__(self) -> None:
        # A stream enters for each of its items, nearly always from the same place.
        if (before := frames.get()) is not self._before:
            self._before, self._inside = before, before.copy()
            outer = self._inside.pop(self._gate, None)
            self._inside[self._gate] = Frame(
                self._run, self._actor, self._turn, outer, False, self._body, self._watch
            )
        frames.set(self._inside)

    def __exit__(self, *exc_info: object) -> None:
        if frames.get() is self._inside:
            frames.set(self._before)
        else:
            ours = self._inside[self._gate]
            leave(self._gate, lambda frame: frame is ours)
