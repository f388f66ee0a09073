"""What is kept of a call between the hook before it and the hook after it."""

from __future__ import annotations

import dataclasses
from typing import Any

from subgrant.adapters._kit import Kit, Step, Turn

Event = dict[str, Any]


@dataclasses.dataclass
class Call:
    event: Event
    session: object
    #: One for each version of the arguments, since hooks run in parallel and any may edit them.
    steps: list[tuple[Any, Step]] = dataclasses.field(default_factory=list)
    #: The hand-offs that it made, and that no sub-agent has taken yet.
    unclaimed: list[Turn] = dataclasses.field(default_factory=list)
    is_deferred: bool = False
    has_arrived: bool = False

    def arrives_as_twin(self) -> bool:
        """Note an arrival. A second under one id is another call, unless the first was deferred."""
        if not self.has_arrived:
            self.has_arrived = True
            return False
        was_deferred, self.is_deferred = self.is_deferred, False
        return not was_deferred

    def step_for(self, args: Any) -> Step | None:
        """The allowed version that has these arguments, or else the latest."""
        latest = self.steps[-1][1] if self.steps else None
        return next((step for checked, step in self.steps if checked == args), latest)

    def settle(self) -> None:
        """End whatever was granted for it and never used."""
        for child in self.unclaimed:
            child.end()
        for _, step in self.steps:
            step.abandon()


def calls_of(kit: Kit) -> dict[str | None, Call]:
    """The current run's open calls, by id. A deferred one outlives its session."""
    calls: dict[str | None, Call] = kit.table().setdefault(Call, {})
    return calls
