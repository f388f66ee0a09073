"""Offline stand-ins for a model. `scripted.<module>` plays a `Script` in one framework.

The examples and the conformance suite share them. With `RUN_LIVE=1` an example uses a real model.
"""

import os
from dataclasses import dataclass, field, replace

LIVE = os.environ.get("RUN_LIVE") == "1"


def live_model(default):
    """The name of the real model to use: `LIVE_MODEL`, in the framework's own spelling."""
    return os.environ.get("LIVE_MODEL", default)


@dataclass(frozen=True)
class Call:
    """One tool call by the model."""

    tool: str
    args: dict = field(default_factory=dict)
    id: str = ""


def call(tool, /, **args):
    return Call(tool, args)


class Script:
    """What one agent's model does: each turn is a call or a list of parallel calls.

    It keeps no position of its own, so any number of conversations can play it at once.
    """

    def __init__(self, name, *turns, answer=None, seen=None):
        self.name = name
        self.answer = answer or f"{name} is done"
        self.seen = [] if seen is None else seen
        self.turns = [
            [
                replace(each, id=f"call_{name}_{number}_{position}_")
                for position, each in enumerate(turn if isinstance(turn, list) else [turn])
            ]
            for number, turn in enumerate(turns)
        ]

    def reply(self, history, turn=None):
        """The calls to make next, or none when it is time to give `answer`.

        `history` is all that the model is shown, as text. The next turn is the first whose call
        ids are not in it; where a framework drops ids, pass the number of turns taken as `turn`.
        """
        self.seen.append(history)
        if turn is not None:
            return self.turns[turn] if turn < len(self.turns) else []
        unplayed = (calls for calls in self.turns if not any(c.id in history for c in calls))
        return next(unplayed, [])

    def __deepcopy__(self, memo):
        return self
