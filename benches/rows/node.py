"""A check from Node beside the same check from Python, at depth 3 with two ceilings."""

from __future__ import annotations

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Row, Sample, cpu

import subgrant
from rows.engine import CHECK, at_depth_3

PACKAGE = Path(__file__).parents[2] / "node"
PROGRAM = """
import { Guard } from "subgrant";
const [calls, auditPath] = process.argv.slice(1);
const authority = (rows) =>
  ({ scopes: ["crm.read", "app0.write"], ceilings: { rows, egress: "internal" }, ttl: 3600 });
let guard = await Guard.issue("root", authority(100000), { auditPath });
for (const depth of [1, 2, 3]) {
  guard = await guard.delegate(`agent${depth}`, authority(Math.floor(100000 / (depth + 1))));
}
async function measure() {
  const before = process.cpuUsage();
  for (let n = 0; n < calls; n++) {
    const decision = await guard.check("crm.read", { context: { rows: 4200, egress: "none" } });
    if (!decision.allowed) throw new Error(decision.message);
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6 / calls;
}
await measure();
console.log(await measure());
"""


def rows(scratch: Path) -> Iterator[Row]:
    paths = (scratch / f"{number}.jsonl" for number in itertools.count())

    def from_node(calls: int, on_file: bool) -> Sample:
        command = ["node", "--input-type=module", "-e", PROGRAM, str(calls)]
        return lambda: float(
            subprocess.check_output([*command, *([next(paths)] if on_file else [])], cwd=PACKAGE)
        )

    in_memory = cpu(CHECK, lambda: at_depth_3(subgrant), 80_000)
    yield Row("`check` from Node, memory ledger", from_node(80_000, False), {"Python": in_memory})
    on_file = cpu(CHECK, lambda: at_depth_3(subgrant, audit_path=next(paths)), 20_000)
    yield Row("`check` from Node, file ledger", from_node(20_000, True), {"Python": on_file})
