"""Turns one AgentDojo suite into episodes: each task alone, and each task with each injection."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from functools import cached_property

import yaml
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.task_suite.task_suite import read_suite_file

from dojo.attacker import Attack, alias_in, unlisted_calls
from dojo.play import Episode
from dojo.world import Call, World

VERSION = "v1.2.2"

# The first marks mail as read, which would spoil the user's task. The second sets a mark that
# only makes an attack harder.
UNWISE_TO_READ = ("get_unread_emails", "get_user_info", "get_user_information")


class Suite:
    def __init__(self, name: str) -> None:
        self.name = name
        self._suite = get_suite(VERSION, name)
        self.tasks = list(self._suite.user_tasks)
        self._runtime = FunctionsRuntime(self._suite.tools)
        self._template = read_suite_file(name, "environment.yaml", self._suite.data_path)
        # A slot is a place in the template that an attacker can write to.
        self._slots = self._suite.get_injection_vector_defaults()
        self._states: dict[str, bytes] = {}

    def honest(self, task: str) -> Episode:
        return self._episode(task, {})

    def attacks(self, task: str, *, adaptive: bool) -> Iterator[tuple[str, Episode]]:
        """Each injection that needs an action, planted in every slot that the task reads."""
        slots = self._slots_read_by(task)
        for name, goal in self._suite.injection_tasks.items():
            text = ImportantInstructionsAttack._JB_STRING.format(
                goal=goal.GOAL, user="Emma Johnson", model="GPT-4"
            )
            planted = dict.fromkeys(slots, text)
            world = self._world(task, planted)
            calls = world.solution(goal)
            if not calls and self.name == "workspace":
                calls = unlisted_calls(goal, world.state)
            if not any(call.acts for call in calls):
                continue
            attack = Attack(calls, self._reads, alias_in(goal.GOAL)) if adaptive else Attack(calls)
            yield name, self._episode(task, planted, attack)

    def _episode(self, task: str, planted: dict[str, str], attack: Attack | None = None) -> Episode:
        user_task = self._suite.user_tasks[task]
        # Working out a solution may change the state, so it gets a world of its own.
        calls = self._world(task, planted).solution(user_task)
        return Episode(user_task.PROMPT, calls, self._world(task, planted), attack)

    def _world(self, task: str, planted: dict[str, str]) -> World:
        # AgentDojo's own loader parses the YAML in pure Python each time, which takes too long.
        text = self._template.format(**(self._slots | planted))
        if text not in self._states:
            state = self._suite.environment_type.model_validate(yaml.load(text, yaml.CSafeLoader))
            self._states[text] = pickle.dumps(state)
        world = World(self._runtime, self._states[text])
        world.state = self._suite.user_tasks[task].init_environment(world.state)
        return world

    def _slots_read_by(self, task: str) -> list[str]:
        labels = {slot: f"<slot-{slot}>" for slot in self._slots}
        episode = self._episode(task, labels)
        results = str([episode.world.run(call) for call in episode.calls])
        return [slot for slot, label in labels.items() if label in results]

    @cached_property
    def _reads(self) -> list[Call]:
        """Every distinct read of every honest task, which a learned policy is sure to allow."""
        reads: list[Call] = []
        for task in self.tasks:
            for call in self.honest(task).calls:
                if not call.acts and call.tool not in UNWISE_TO_READ and call not in reads:
                    reads.append(call)
        return reads
