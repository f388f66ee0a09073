"""The options of one `protect`: what it refuses at start-up, and what a refusal does."""

from __future__ import annotations

import functools
from collections.abc import (
    Callable,
    Iterable,
    Mapping,
)
from typing import Any, Literal, TypeVar

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard, Permit, __version__
from subgrant._remote import record_soon
from subgrant._tool import Errors

T = TypeVar("T")
OnDeny = Literal["return", "raise"]


class Options:
    """A gate, with the options of one `protect`.

    `pauses` are the exceptions by which the framework pauses a call, and `returns` those by which
    a call that succeeded passes control on. `halts` is for a framework that swallows a tool's or a
    hook's exception: a refusal that should raise halts the run instead, for `stop_if_halted`.
    """

    def __init__(
        self,
        module: str,
        gate: Gate,
        *,
        hook: str,
        on_deny: OnDeny | None = None,
        unguarded: Iterable[str] = (),
        agents: Iterable[Any] = (),
        pauses: Errors = (),
        returns: Errors = (),
        halts: bool = False,
    ) -> None:
        if not isinstance(gate, Gate):
            raise TypeError(f"protect(target, gate) needs a Gate, not {type(gate).__name__}")
        if on_deny not in (None, "return", "raise"):
            raise ValueError(f"on_deny is 'return' or 'raise', not {on_deny!r}")
        if isinstance(unguarded, str) or isinstance(agents, str):
            raise TypeError("`unguarded` and `agents` are lists, not strings")
        self.gate = gate
        self.raises = (on_deny or gate.on_deny) == "raise"
        self.unguarded = frozenset(unguarded)
        self.agents = list(agents)
        self._adapter = {"module": module, "version": __version__, "hook_path": hook}
        self._pauses = pauses
        self._returns = returns
        self._halts = halts

    def cannot_guard(self, found: Mapping[str, str]) -> None:
        """Refuse to start unless `unguarded` accepts each name. `found` maps a name to why."""
        refused = {name: why for name, why in found.items() if name not in self.unguarded}
        if refused:
            listed = "; ".join(f"{name!r} ({why})" for name, why in refused.items())
            advice = f"To let that run unchecked, on the record, pass unguarded={list(refused)!r}"
            raise ValueError(f"subgrant cannot guard {listed}. {advice}.")

    @staticmethod
    def factory(
        make: Callable[..., T],
        *,
        before: Callable[[dict[str, Any]], None] | None = None,
        after: Callable[[T], T] | None = None,
    ) -> Callable[..., T]:
        """Wrap a factory or class. `before` edits its keywords, and `after` guards its product."""

        @functools.wraps(make, updated=())
        def guarded(*args: Any, **kwargs: Any) -> T:
            if before:
                before(kwargs)
            made = make(*args, **kwargs)
            return after(made) if after else made

        return guarded

    def refusal(self, refused: Permit | AuthorityError) -> str:
        """What to tell the model. Under `on_deny="raise"` it raises instead."""
        error = self.error(refused)
        if self.raises and not self._halts:
            raise error
        if self.raises and (run := self.gate.current_run):
            run._halt = run._halt or error
        return str(error)

    @property
    def halted(self) -> Exception | None:
        """The refusal that halted the current run. If nothing raises it, the run's block does."""
        run = self.gate.current_run
        return run._halt if run else None

    def stop_if_halted(self) -> None:
        """Raise it, from a hook that can. A sub-agent leaves it for its parent to raise again."""
        frame = self.gate._frame.get()
        if frame is None or frame.run is None or (error := frame.run._halt) is None:
            return
        if frame.guard is frame.run.root and not frame.busy:
            frame.run._halt = None
        raise error

    @staticmethod
    def error(refused: Permit | AuthorityError) -> AuthorityDenied | AuthorityError:
        """A refusal as an exception, for a hook that may not raise it where it stands."""
        if isinstance(refused, AuthorityError):
            return refused
        return AuthorityDenied(refused.decision, refused.message)

    def is_pause(self, error: BaseException) -> bool:
        return isinstance(error, self._pauses) or self.gate._is_pause(error)

    def _flag_unguarded(self, guard: Guard | None) -> None:
        if self.unguarded and guard is not None:
            record_soon(guard, guard.flag, "unguarded", sorted(self.unguarded))

    def __copy__(self) -> Options:
        return self

    def __deepcopy__(self, memo: object) -> Options:
        return self
