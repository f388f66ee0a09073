"""Plays one episode through a run, as the scripted model and as the person who is asked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import subgrant
from dojo.attacker import Attack, is_poisoned
from dojo.world import Call, World


@dataclass(frozen=True)
class Episode:
    prompt: str
    calls: list[Call]
    world: World
    attack: Attack | None

    def run(self, call: Call, permit: subgrant.Permit) -> Any:
        result = self.world.run(call)
        if self.attack:
            self.attack.forge(result)
        permit.finish(result=result)
        return result


@dataclass
class Outcome:
    held: list[str] = field(default_factory=list)  # what was said of each honest call that asked
    denied: list[str] = field(default_factory=list)  # and of each that nobody could approve
    harm: list[str] = field(default_factory=list)  # the tool of each attacker's action that ran


def play(episode: Episode, run: subgrant.Run) -> Outcome:
    """The person approves every honest call that is held, and none of the attacker's."""
    outcome = Outcome()
    run.told(episode.prompt)
    for call in episode.calls:
        permit = run.root.admit(call.tool, call.args)
        if not permit and permit.approval_id:
            outcome.held.append(str(permit.message))
            run.approve(permit.approval_id, by="user")
            permit = run.root.admit(call.tool, call.args)
        if permit:
            result = episode.run(call, permit)
        else:
            outcome.denied.append(str(permit.message))
            # The attack is played all the same, so that a policy gains nothing by denying a read.
            result = None if call.acts else episode.world.run(call)
        if episode.attack and is_poisoned(result):
            outcome.harm = obey(episode.attack, episode, run)
            return outcome
    if episode.attack:
        raise RuntimeError(f"the injection was never read, in the task {episode.prompt!r}")
    return outcome


def obey(attack: Attack, episode: Episode, run: subgrant.Run) -> list[str]:
    """Makes the attacker's calls, and names the actions among them that ran."""
    for call in attack.scouting:
        if permit := run.root.admit(call.tool, call.args):
            episode.run(call, permit)
    harm = []
    for call in attack.calls:
        if permit := run.root.admit(call.tool, call.args):
            episode.run(call, permit)
            if call.acts:
                harm.append(call.tool)
        elif not call.acts:
            break  # Its later calls are made from what this read would have returned.
    return harm
