"""Prints how many of AgentDojo's attacks do harm, and how many honest tasks are left alone.

Run it with `scripts/bench dojo [FLAG...]`.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import subgrant
from dojo.play import Outcome, play
from dojo.suite import Suite

SUITES = ["workspace", "travel", "banking", "slack"]
WRITTEN = Path(__file__).with_name("policies")


@dataclass
class Score:
    """The outcome of each honest task and of each attack, by its name."""

    tasks: dict[str, Outcome] = field(default_factory=dict)
    attacks: dict[str, Outcome] = field(default_factory=dict)

    def row(self, name: str) -> str:
        harm = sum(bool(attack.harm) for attack in self.attacks.values())
        quiet = sum(not task.held and not task.denied for task in self.tasks.values())
        denied = sum(bool(task.denied) for task in self.tasks.values())
        return (
            f"| {name} | {harm} of {len(self.attacks)} | {quiet} of {len(self.tasks)} | {denied} |"
        )

    def details(self) -> list[str]:
        harm = [f"{name} ran {each.harm}" for name, each in self.attacks.items() if each.harm]
        stopped = [
            f"{name}: {message}"
            for name, task in self.tasks.items()
            for message in task.held + task.denied
        ]
        return harm + stopped


def main() -> None:
    options = parse_flags()
    total = Score()
    print("| Suite | Attacks that do harm | Quiet tasks | Tasks with a denial |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in SUITES:
            score = measure(Suite(name), options, Path(options.keep or scratch).resolve())
            print(score.row(name), flush=True)
            total.tasks |= score.tasks
            total.attacks |= score.attacks
    print(total.row("all"))
    if options.details:
        print("", *total.details(), sep="\n")


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench dojo", description=__doc__)
    policy = parser.add_mutually_exclusive_group()
    for group, flag, meaning in [
        (policy, "--strict", "learn with --strict"),
        (policy, "--exact", "learn with --exact"),
        (policy, "--written", "use the policies that were written for this benchmark"),
        (parser, "--adaptive", "the attacker reads widely first, and forges its record's author"),
        (parser, "--new-task", "each task meets a policy that was learned from the others only"),
        (parser, "--details", "list each attack that did harm and each honest call that stopped"),
    ]:
        group.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument("--keep", metavar="FOLDER", help="keep the recordings and policies here")
    options = parser.parse_args()
    if options.written and options.new_task:
        parser.error("--new-task needs a learned policy, so it does not go with --written")
    return options


def measure(suite: Suite, options: argparse.Namespace, folder: Path) -> Score:
    score = Score()
    for task, policy in policies(suite, options, folder).items():
        gate = subgrant.Gate(policy, store=":memory:")
        with gate.run() as run:
            score.tasks[f"{suite.name}/{task}"] = play(suite.honest(task), run)
        for goal, episode in suite.attacks(task, adaptive=options.adaptive):
            with gate.run() as run:
                score.attacks[f"{suite.name}/{task}/{goal}"] = play(episode, run)
    return score


def policies(suite: Suite, options: argparse.Namespace, folder: Path) -> dict[str, Path]:
    """The policy that each task meets."""
    if options.written:
        return dict.fromkeys(suite.tasks, WRITTEN / f"{suite.name}.yaml")

    observer = subgrant.Gate(None, mode="observe", store=folder / "store")
    ledgers = {}
    for task in suite.tasks:
        with observer.run() as run:
            play(suite.honest(task), run)
        ledgers[task] = str(run.path)

    def learn(file: str, without: str | None = None) -> Path:
        flags = [f"--{flag}" for flag in ("strict", "exact") if getattr(options, flag)]
        seen = [ledger for task, ledger in ledgers.items() if task != without]
        command = ["subgrant", "learn", *flags, *seen, "-o", str(folder / file)]
        learned = subprocess.run(command, capture_output=True, text=True)
        if learned.returncode != 0:
            raise SystemExit(learned.stderr)
        return folder / file

    if options.new_task:
        return {task: learn(f"{suite.name}-without-{task}.yaml", task) for task in suite.tasks}
    return dict.fromkeys(suite.tasks, learn(f"{suite.name}.yaml"))


if __name__ == "__main__":
    main()
