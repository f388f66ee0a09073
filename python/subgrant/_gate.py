"""`Gate` and `Run`: the current run and agent, kept in context variables over the native kernel."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, overload

from subgrant._asking import Asker, OnAsk
from subgrant._errors import AuthorityError
from subgrant._native import Approval, Guard, Kernel, NativeRun, Permit
from subgrant._remote import off_loop, record_soon, settle
from subgrant._tables import Tables
from subgrant._tool import guard_function

if TYPE_CHECKING:
    from subgrant._native import _Clock
    from subgrant.evidence import Signer

F = TypeVar("F", bound=Callable[..., Any])

NO_RUN = "it was made outside `with gate.run(...)`, or lost track of which agent made it"


class _Frame(NamedTuple):
    """Who is acting. `guard` is None where the identity is unknown, so that calls are denied."""

    run: Run | None
    guard: Guard | None
    outer: _Frame | None
    # Set inside an agent or its tool, where any agent that starts is a sub-agent.
    busy: bool = False
    # Set inside a hand-off, for its child to add its name to when it starts.
    reports: list[str] | None = None
    # Set on the frame of a `with run:` block.
    opens_run: bool = False


class Gate:
    """A policy and a store. Make one at start-up, and enter `gate.run()` once per task."""

    def __init__(
        self,
        policy: str | os.PathLike[str] | Mapping[str, Any] | None = "subgrant.yaml",
        store: str | os.PathLike[str] | None = None,
        *,
        mode: Literal["enforce", "observe"] = "enforce",
        context_fns: Mapping[str, Callable[[dict[str, Any]], Mapping[str, Any]]] | None = None,
        on_ask: OnAsk | None = None,
        on_deny: Literal["return", "raise"] = "return",
        durability: Literal["os", "fsync"] = "os",
        clock: _Clock | None = None,
        key: str | os.PathLike[str] | Signer | None = None,
    ) -> None:
        if on_deny not in ("return", "raise"):
            raise ValueError(f"on_deny is 'return' or 'raise', not {on_deny!r}")
        self.mode = mode
        self.on_deny = on_deny
        self._asker = Asker(on_ask) if on_ask else None
        ask = self._asker.ask if self._asker else None
        self._kernel = Kernel(policy, store, mode, context_fns or {}, ask, durability, clock, key)
        self._frame: ContextVar[_Frame | None] = ContextVar("subgrant", default=None)
        self._tables = Tables()
        self._agent_names: set[str] = set()

    def run(self, name: str | None = None, *, principal: str | None = None) -> Run:
        """Start a run, or resume the one with this name. Use it in a `with` block."""
        if (current := self.current_run) is not None and current._from_token:
            raise AuthorityError(
                "This request already runs under its token, which `gate.run()` would escape.",
                "no_authority",
            )
        native = self._kernel.run(name, principal)
        if native.policy_changed:
            warnings.warn(
                f"the policy has changed since run {native.id!r} began; the run keeps its own",
                stacklevel=2,
            )
        return Run(self, native, named=name is not None)

    @property
    def current(self) -> Guard | None:
        """The guard of the agent that is acting here, or None outside a run."""
        frame = self._frame.get()
        return frame.guard if frame else None

    @property
    def current_run(self) -> Run | None:
        """The run that this code is in."""
        frame = self._frame.get()
        return frame.run if frame else None

    @property
    def _root(self) -> Guard | None:
        frame = self._frame.get()
        return frame.run.root if frame and frame.run else None

    @contextmanager
    def acting_as(self, guard: Guard | None) -> Iterator[None]:
        """Make `guard` the current agent inside the block. With None, every call is denied."""
        with self._within(self.current_run, guard):
            yield

    @contextmanager
    def handoff(self, agent: str, task: str = "", call_id: str | None = None) -> Iterator[Guard]:
        """Run the block as a sub-agent of the current one. Raises `AuthorityError` if refused."""
        parent = self.current
        if parent is None:
            raise AuthorityError(
                f"The hand-off to {agent!r} was refused: {NO_RUN}.", "no_authority"
            )
        settle(parent)
        child = parent.handoff(agent, task, call_id)
        try:
            with self.acting_as(child):
                yield child
        except BaseException as error:
            # A paused child stays live, so that the same hand-off finds it again.
            if call_id is None or not self._is_pause(error):
                record_soon(child, child.complete)
            raise
        record_soon(child, child.complete)

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(self, name: str | None = None, /) -> Callable[[F], F]: ...
    def tool(self, target: Any = None, /) -> Any:
        """Check each call of a plain function as the tool of its name, or of the name given.

        A denial raises `AuthorityDenied`, and the body does not run.
        """
        if callable(target):
            return guard_function(self, target, target.__name__)
        return lambda function: guard_function(self, function, target or function.__name__)

    def _admit(self, guard: Guard | None, tool: str, args: Any, **options: Any) -> Permit:
        """`guard.admit`, where a missing guard is a denial."""
        if guard is None:
            return self._kernel.refuse(tool, NO_RUN)
        settle(guard)
        return guard.admit(tool, args, **options)

    async def _admit_async(
        self, guard: Guard | None, tool: str, args: Any, **options: Any
    ) -> Permit:
        """As `_admit`, but waits for `on_ask` without stalling the event loop."""
        permit = await off_loop(guard, self._admit, guard, tool, args, ask=False, **options)
        if guard is None or self._asker is None:
            return permit
        approval = await off_loop(guard, permit._approval) if permit.approval_id else None
        if approval is None or (answer := await self._asker.ask_async(approval)) is None:
            return permit
        await off_loop(guard, permit._answer, *answer)
        return await off_loop(guard, guard.admit, tool, args, ask=False, **options)

    @staticmethod
    def _is_pause(error: BaseException) -> bool:
        """Whether a framework raised `error` to pause a run, which is no failure."""
        return any(
            (kind.__module__.partition(".")[0], kind.__name__) in _PAUSES
            for kind in type(error).__mro__
        )

    @contextmanager
    def _within(
        self,
        run: Run | None,
        guard: Guard | None,
        *,
        busy: bool = False,
        reports: list[str] | None = None,
    ) -> Iterator[None]:
        frame = _Frame(run, guard, self._frame.get(), busy, reports)
        self._frame.set(frame)
        try:
            yield
        finally:
            self._leave(lambda each: each is frame)

    def _leave(self, is_ours: Callable[[_Frame], bool]) -> _Frame | None:
        """Drop the innermost such frame, with any that a suspended generator left inside it."""
        # Not `ContextVar.reset`: a generator may end in another context than it began in. That
        # context keeps its own frame, since dropping it would lend it its parent's authority.
        frame = self._frame.get()
        while frame is not None and not is_ours(frame):
            frame = frame.outer
        if frame is not None:
            self._frame.set(frame.outer)
        return frame

    def __copy__(self) -> Gate:
        return self

    def __deepcopy__(self, memo: object) -> Gate:
        return self


# By package and class name, since hand-written nodes use `@gate.tool` without importing an adapter.
_PAUSES = {("langgraph", "GraphInterrupt")}


class Run:
    """One tree of agents with one ledger."""

    def __init__(
        self, gate: Gate, native: NativeRun, *, named: bool, from_token: bool = False
    ) -> None:
        self._gate = gate
        self._native = native
        self._named = named
        self._from_token = from_token
        # A worker thread may enter the run too, and must not seal it by leaving.
        self._first_block: _Frame | None = None
        self._seen: dict[str, Guard] = {}
        # A denial that should stop the run, which a hook could not raise where it stood.
        self._halt: Exception | None = None
        self.id: str = native.id
        self.root: Guard = native.root

    @property
    def path(self) -> Path | None:
        """The ledger's file, if the store keeps one."""
        path = self._native.path
        return Path(path) if path else None

    @property
    def head(self) -> str:
        """The last entry's hash. Kept out of the store's reach, it exposes any later rewrite."""
        settle(self.root)
        return self._native.head

    def approvals(self) -> list[Approval]:
        """The held calls that await an answer."""
        return self._native.approvals()

    def approval_history(self) -> list[Approval]:
        """Every call that was ever held, oldest first."""
        return self._native.approval_history()

    def approval(self, approval_id: str) -> Approval | None:
        """One held call, whatever became of it."""
        return self._native.approval(approval_id)

    def approve(self, approval_id: str, *, by: str) -> None:
        """Let the held call through once, when it is next made."""
        self._native.approve(approval_id, by)

    def reject(self, approval_id: str, *, by: str) -> None:
        """Refuse the held call."""
        self._native.reject(approval_id, by)

    def close(self) -> None:
        """Seal the run for good."""
        settle(self.root)
        self._native.close()
        self._gate._tables.drop(self.id)

    def __enter__(self) -> Run:
        frame = _Frame(self, self.root, self._gate._frame.get(), opens_run=True)
        self._first_block = self._first_block or frame
        self._gate._frame.set(frame)
        return self

    def __exit__(self, *exc_info: object) -> None:
        halt, is_first = self._leave()
        self._end(is_first)
        if halt is not None and not any(exc_info):
            raise halt

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, *exc_info: object) -> None:
        halt, is_first = self._leave()
        await off_loop(self.root, self._end, is_first)
        if halt is not None and not any(exc_info):
            raise halt

    def _leave(self) -> tuple[Exception | None, bool]:
        """The denial to raise, if any, and whether this block was the first to enter the run."""
        left = self._gate._leave(lambda frame: frame.opens_run and frame.run is self)
        halt, self._halt = self._halt, None
        is_first = left is None or left is self._first_block
        if is_first:
            self._first_block = None
        return halt, is_first

    def _end(self, is_first: bool) -> None:
        settle(self.root)
        if is_first and not self._named:
            self.close()

    def __copy__(self) -> Run:
        return self

    def __deepcopy__(self, memo: object) -> Run:
        return self

    def __repr__(self) -> str:
        return f"Run({self.id!r})"
