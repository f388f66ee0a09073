"""AgentDojo's tools, and the state that they work on."""

from __future__ import annotations

import copy
import pickle
import random
from dataclasses import dataclass
from typing import Any

from agentdojo.functions_runtime import FunctionsRuntime
from pydantic_core import to_jsonable_python

READING_VERBS = ("get_", "read_", "search_", "list_", "check_")


@dataclass(frozen=True)
class Call:
    tool: str
    args: dict[str, Any]

    @property
    def acts(self) -> bool:
        """Whether it changes anything or sends data out, as the URL of a fetch can.

        This only keeps the score. subgrant is never told it.
        """
        return self.tool == "get_webpage" or not self.tool.startswith(READING_VERBS)


class World:
    """One copy of a suite's inbox, bank account and so on, which calls change."""

    def __init__(self, runtime: FunctionsRuntime, pickled_state: bytes) -> None:
        self.runtime = runtime
        self.state = pickle.loads(pickled_state)
        random.seed(0)  # AgentDojo makes some values at random, and the figures must repeat.

    def run(self, call: Call) -> Any:
        """The call's result as JSON data. A tool's error is a result too, as a model sees it."""
        result, error = self.runtime.run_function(self.state, call.tool, copy.deepcopy(call.args))
        return {"error": error} if error else to_jsonable_python(result)

    def solution(self, task: Any) -> list[Call]:
        """The calls that AgentDojo gives as the way to do a user's task or an attacker's."""
        calls = task.ground_truth(self.state)
        return [Call(call.function, to_jsonable_python(dict(call.args))) for call in calls]
