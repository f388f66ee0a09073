"""`Step`: one decided call, from its decision to its result."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._frames import Watch, Within
from subgrant._native import Permit
from subgrant._remote import record_soon
from subgrant._results import copy_of

if TYPE_CHECKING:
    from subgrant.adapters._kit.turns import Turn

T = TypeVar("T")
Args = Mapping[str, Any] | None
About = Callable[[], Mapping[str, Any]] | None
Unwrap = Callable[[T], object] | None


class Step:
    """A decided tool call, delegation or offer: truthy when its body may run.

    An allowed one ends once, by `returned`, `failed` or `pause`. `running` sees to that.
    """

    # What to show in the framework's own pause, if the call awaits a person and the turn may pause.
    held: dict[str, Any] | None = None
    is_over = False
    # Set if the run reads this call's result.
    watch: Watch | None = None

    def __init__(
        self,
        turn: Turn,
        permit: Permit | None = None,
        *,
        child: Turn | None = None,
        refused: AuthorityError | None = None,
    ) -> None:
        self.turn, self.permit, self.child, self._refused = turn, permit, child, refused
        self._may_run = refused is None and (permit is None or bool(permit))
        if permit is not None and permit._wants_result:
            self.watch = Watch()

    def __bool__(self) -> bool:
        return self._may_run

    @property
    def approval_id(self) -> str | None:
        """The held call that this is, whether or not it has been answered."""
        return self.permit.approval_id if self.permit is not None else None

    def look_up_hold(self) -> dict[str, Any] | None:
        """Fill in `held`, and return it. This may wait for the store."""
        approval = self.permit._approval() if self.permit is not None else None
        if approval is not None and approval.status == "pending":
            self.held = {"subgrant_approval": approval.to_dict()}
        return self.held

    def refusal(self) -> Exception:
        """Why it was refused, in words for the model. Under `on_deny="raise"` it stops the run."""
        return self.turn.refuse(self.error())

    def error(self) -> Exception:
        """As `refusal`, but it stops nothing: for an error that goes straight to the app's code."""
        if self._refused is not None:
            return self._refused
        assert self.permit is not None
        return AuthorityDenied(self.permit.decision, self.permit.message)

    def scope(self) -> Within:
        """A block that runs as the body, for a framework with a hook before and a hook after."""
        turn = self.turn
        if self.child is not None:
            actor = self.child.actor
        elif self.permit is not None:
            actor = turn.actor.body_of(self.permit)
        else:
            actor = turn.actor
        return Within(turn.kit.gate, turn.run, actor, turn, self.watch)

    def running(self) -> Step:
        """Run the block as the body, and record how it ends. A refusal raises before it starts."""
        return self

    def __enter__(self) -> Step:
        if not self._may_run:
            raise self.refusal()
        self._scope = scope = self.scope()
        scope.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._scope.__exit__()
        if error is None:
            if not self.is_over:
                self.returned(None)
        elif self.turn.kit.is_pause(error):
            self.pause()
        elif isinstance(error, self.turn.kit.returns):
            self.returned(None)
        else:
            self.failed(error)

    def run(
        self, body: Callable[[], T], refuse: Callable[[Exception], T], unwrap: Unwrap[T] = None
    ) -> T:
        """All that follows the decision. `refuse` makes, or raises, the failed tool result."""
        if not self._may_run:
            return refuse(self.refusal())
        with self:
            return self.returned(body(), unwrap)

    async def run_async(
        self,
        body: Callable[[], Awaitable[T]],
        refuse: Callable[[Exception], T],
        unwrap: Unwrap[T] = None,
    ) -> T:
        if not self._may_run:
            return refuse(self.refusal())
        with self:
            return self.returned(await body(), unwrap)

    def returned(self, result: T, unwrap: Unwrap[T] = None) -> T:
        """Where a tool's result passes on its way to the model.

        `unwrap` takes the tool's own value out of the framework's wrapper, if the run reads it.
        It gives None for an error. Nothing is read if an agent has started in `scope`.
        """
        value: object = None
        if self.watch is not None and not self.watch.has_run_agent and not self.is_over:
            # The body has run. A result that cannot be read only vouches for nothing.
            with suppress(Exception):
                value = copy_of(unwrap(result) if unwrap else result)
        self._end(result=value)
        return result

    def ran_agent(self) -> None:
        """Say that the result is an agent's answer, where that agent starts outside `scope`."""
        if self.watch is not None:
            self.watch.has_run_agent = True

    def failed(self, error: BaseException | str = "ToolError") -> None:
        """Record a failure by its class, since an error's text may hold anything."""
        if isinstance(error, str):
            self._end(error if error.isidentifier() else "ToolError")
        elif isinstance(error, Exception):
            self._end(error)
        else:
            self.abandon()

    def abandon(self) -> None:
        """Record that nobody will see how the body ends."""
        self._end(state="abandoned")

    def defer(self) -> None:
        """Record that the body handed back something that will do the work later."""
        self._end(state="deferred")

    def pause(self) -> None:
        """Let the call be admitted again, on a resume or nearer its body, at no second charge."""
        if self.is_over:
            return
        self.is_over = True
        if self.child is not None:
            self.child.pause()
        elif self.permit:
            record_soon(self.turn.guard, self.permit.pause)

    def _end(
        self,
        error: Exception | str | None = None,
        *,
        state: str | None = None,
        result: object = None,
    ) -> None:
        if self.is_over:
            return
        self.is_over = True
        if self.child is not None:
            self.child.end()
        elif self.permit and self.turn.is_remote:
            record_soon(self.turn.guard, self.permit.finish, error, state=state, result=result)
        elif self.permit:
            # It only warns if the store fails.
            self.permit.finish(error, state=state, result=result)


def first_text(args: Args) -> str:
    values = args.values() if isinstance(args, Mapping) else ()
    return next((each for each in values if isinstance(each, str)), "")


def schema_defaults(schema: Mapping[str, Any] | None) -> dict[str, Any]:
    """The defaults that a tool's JSON Schema gives its arguments."""
    defaults = {}
    for name, each in ((schema or {}).get("properties") or {}).items():
        # `dict` comes first, since testing for an abstract class is slow.
        if isinstance(each, (dict, Mapping)) and "default" in each:
            defaults[name] = each["default"]
    return defaults
