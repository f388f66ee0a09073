"""What each adapter in this environment adds to a tool call. Run it with `scripts/bench adapters`.

The conformance suite's drivers play one scripted conversation, unguarded and guarded in turn, with
a ledger on disk. The cost is CPU time, a child process's included.
"""

from __future__ import annotations

import gc
import io
import logging
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext, redirect_stdout
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
# First, since it turns off every framework's telemetry.
import_module("frameworks.conftest")
catalog, suite = import_module("frameworks.catalog"), import_module("frameworks.stage")
call = import_module("scripted").call

TURNS, CALLS_A_TURN = 4, 5
CALLS = TURNS * CALLS_A_TURN
SECONDS_EACH, FEWEST_PAIRS = 6, 7


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def cost_of_a_call(module: str, folder: Path, *, guarded: bool) -> float:
    with closing(catalog.driver_class(module)()) as driver, redirect_stdout(io.StringIO()):
        stage = suite.Stage(driver, {}, folder)
        calls = [call("crm_query", limit=rows) for rows in range(CALLS)]
        team = stage.agent("lead", *(calls[turn::TURNS] for turn in range(TURNS)))
        rules = suite.policy(lead={"scopes": ["crm.read"], "ceilings": {"rows": 5000}})
        stage.build(team, rules if guarded else None)
        # One collection of a framework's heap costs more than all that is being measured.
        gc.disable()
        with stage.gate.run() if guarded else nullcontext():
            started = cpu_time()
            stage.converse()
            cost = cpu_time() - started
        gc.enable()
    if len(stage.ran("crm_query")) != CALLS:
        raise RuntimeError(f"{module} did not make every call")
    return cost / CALLS


def pairs(module: str, folder: Path) -> Iterator[tuple[float, float]]:
    """Unguarded and guarded costs, each measured first in every other pair."""
    cost_of_a_call(module, folder, guarded=True)
    until, made = time.monotonic() + SECONDS_EACH, 0
    while made < FEWEST_PAIRS or time.monotonic() < until:
        order = (False, True) if made % 2 else (True, False)
        costs = {each: cost_of_a_call(module, folder, guarded=each) for each in order}
        made += 1
        yield costs[False], costs[True]


def line(module: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measured = list(pairs(module, Path(folder)))
    bare = statistics.median(without for without, _ in measured)
    low, added, high = statistics.quantiles([ours - without for without, ours in measured])
    spread = f"{low * 1e6:,.0f} to {high * 1e6:,.0f}"
    cells = f"{bare * 1e6:,.0f} µs | {added * 1e6:,.0f} µs ({spread}) | {1 + added / bare:.2f}x"
    return f"| `{module}` | {cells} |"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if "--heading" in sys.argv:
        print("| Adapter | A call, unguarded | Added (middle half) | Guarded over unguarded |")
        print("|---|---|---|---|")
    for module in catalog.MODULES:
        if catalog.is_expected(catalog.package_of(module)):
            print(line(module), flush=True)
