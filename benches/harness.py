"""What a row of the benchmark is, and how its sides are timed."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

ROUNDS = 9

Sample = Callable[[], float]
"""Measures one side once, and gives the cost of one operation in the row's unit."""


@dataclass
class Row:
    """One operation. `ours` and each of `peers` are sampled in turn, and the medians compared."""

    name: str
    ours: Sample
    peers: Mapping[str, Sample] = field(default_factory=dict)
    unit: str = "s"
    rounds: int = ROUNDS

    def measure(self) -> dict[str, float]:
        sides = {"subgrant": self.ours, **self.peers}
        rounds = [{name: sample() for name, sample in sides.items()} for _ in range(self.rounds)]
        return {name: statistics.median(each[name] for each in rounds) for name in sides}


def cpu(
    statement: str,
    setup: Callable[[], dict[str, Any]],
    number: int,
    timer: Callable[[], float] = time.process_time,
) -> Sample:
    """The CPU time, user and system, of a Python statement, on fresh names from `setup`."""

    def sample() -> float:
        names = setup()
        timeit.timeit(statement, number=max(number // 20, 1), globals=names)
        return timeit.timeit(statement, timer=timer, number=number, globals=names) / number

    return sample


def process_cpu(command: Sequence[str | os.PathLike[str]]) -> Sample:
    """The CPU time of a whole process, which must succeed."""

    def sample() -> float:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        return usage.ru_utime + usage.ru_stime

    return sample


def process_memory(command: Sequence[str | os.PathLike[str]]) -> Sample:
    """The peak resident bytes of a whole process, or of the bare Python that starts it if more."""
    # A child's peak starts at its parent's size, so the parent must be small.
    launcher = (
        "import os, sys\n"
        "quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]\n"
        "child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)\n"
        "_, status, usage = os.wait4(child, 0)\n"
        "print(usage.ru_maxrss * 1024)\n"
        "sys.exit(status != 0)"
    )
    return printed(launcher, *command, flags=("-S",))


def printed(program: str, *args: str | os.PathLike[str], flags: Sequence[str] = ()) -> Sample:
    """The number that a Python program prints, in a process of its own."""
    return lambda: float(subprocess.check_output([sys.executable, *flags, "-c", program, *args]))
