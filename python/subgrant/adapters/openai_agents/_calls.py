"""One call by the model, which the SDK asks about twice: whether to pause, and then to run it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from subgrant.adapters._kit import About, Args, Step, Turn
from subgrant.adapters.openai_agents._conversation import current


@dataclass
class Call:
    """A shell call holds several commands. Each such part is judged, and all run or none does."""

    turn: Turn
    tool: str
    call_id: str
    parts: Sequence[Args]
    defaults: Args = None
    about: About = None

    async def is_held(self) -> bool:
        conversation = current()
        if conversation is None or not self.turn.kit.may_hold(self.tool):
            return False
        steps = await self._decide()
        if not steps[-1] and steps[-1].approval_id is None:
            conversation.refused[self._key] = _give_up(steps)
            return False
        # What was allowed is admitted again just before its body, at no second charge.
        for step in steps:
            step.pause()
        if all(steps):
            return False
        conversation.note_hold(self.call_id)
        return True

    async def run(
        self, body: Callable[[list[Step]], Awaitable[Any]], refuse: Callable[[Exception], Any]
    ) -> Any:
        """`body` gets the steps, to note a failure that the SDK turns into a result."""
        conversation = current()
        earlier = conversation.refused if conversation else None
        refused = earlier.pop(self._key, None) if earlier else None
        steps = await self._decide() if refused is None else [refused]
        if not all(steps):
            return refuse(_give_up(steps).refusal())
        if len(steps) == 1:
            with steps[0].running() as step:
                return step.returned(await body(steps))
        with ExitStack() as stack:
            for step in steps:
                stack.enter_context(step.running())
            # No step reads it, since one part's result could be the echo of another's arguments.
            return await body(steps)

    async def _decide(self) -> list[Step]:
        """The steps up to the first denial. A hold is not one, so that a person sees every hold."""
        steps = []
        # A call with no parts still reaches the executor, so it is judged with no arguments.
        for args in self.parts or [{}]:
            step = await self.turn.call_async(
                self.tool, args, self.call_id, self.defaults, about=self.about
            )
            steps.append(step)
            if not step and step.approval_id is None:
                break
        return steps

    @property
    def _key(self) -> tuple[str, str]:
        return self.call_id, repr(self.parts)


def _give_up(steps: list[Step]) -> Step:
    """End the parts that were allowed and will not run. Return the last one that was refused."""
    for step in steps:
        step.abandon()
    return next(step for step in reversed(steps) if not step)
