"""One case's driver, tools, gate and ledgers."""

import json
import subprocess
from pathlib import Path

import subgrant

from .driver import MCP_PREFIX, Setup
from .team import World

TOOLS = {
    "crm_query": {"scope": "crm.read", "context": {"rows": {"arg": "limit"}}},
    "crm_export": {"scope": "crm.export", "context": {"egress": "any"}},
    "refund": {"scope": "pay.refund", "context": {"spend": {"arg": "amount"}}},
    "flaky": "net.call",
    "checkpoint": "log.write",
}


def policy(**agents):
    """A policy whose root is the first agent."""
    return {"version": 1, "root": next(iter(agents)), "tools": dict(TOOLS), "agents": agents}


def command(*args):
    done = subprocess.run(["subgrant", *map(str, args)], capture_output=True, encoding="utf-8")
    if done.returncode:
        # Not an assertion, which a driver's stated gap would excuse.
        raise RuntimeError(f"subgrant {args[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class Ledger:
    """A run's entries, once `subgrant verify` has accepted them."""

    def __init__(self, path, *flags):
        command("verify", path, *flags)
        self.path = path
        self.entries = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
        for entry in self.entries:
            if entry.get("tool"):
                entry["tool"] = entry["tool"].removeprefix(MCP_PREFIX)
        self._nodes = {entry["node"]: entry for entry in self.events("root", "spawn")}

    def events(self, *names):
        return [entry for entry in self.entries if entry["event"] in names]

    def chain(self, node):
        """The agents from the root down to this node, as "a/b/c"."""
        entry = self._nodes[node]
        return (self.chain(entry["parent"]) + "/" if "parent" in entry else "") + entry["agent"]

    @property
    def spawned(self):
        return [self.chain(entry["node"]) for entry in self.events("spawn")]

    def calls(self, event):
        """The allows or denies of the suite's own tools, leaving out a framework's."""
        return [each for each in self.events(event) if each["tool"] in (*TOOLS, "drop_table")]

    @property
    def allowed(self):
        return [(self.chain(each["node"]), each["tool"]) for each in self.calls("allow")]

    @property
    def denied(self):
        return [(self.chain(e["node"]), e["tool"], e["reason"]) for e in self.calls("deny")]

    def outcome(self, allow):
        """How the body ended, or None."""
        ends = (end for end in self.events("outcome") if end["call_id"] == allow["call_id"])
        return next((end["body_state"] for end in ends), None)


class Stage:
    def __init__(self, driver, variant, folder):
        self.driver = driver
        self.folder = folder
        self.world = World()
        self.agent, self.ran = self.world.agent, self.world.ran
        self.store = folder / "store"
        self.variant = dict(variant)

    def build(self, team, rules, *, gate=None, **setup):
        """Build `team` under the policy `rules`. `gate` holds keywords for `Gate`."""
        first = {"primitive": next(iter(self.driver.primitives)), "path": self.driver.paths[0]}
        self.setup = Setup(None, **{**first, **self.variant, **setup})
        if isinstance(rules, dict):
            self.driver.amend(rules, self.setup)
        if gate and "context_fns" in gate:
            named = gate["context_fns"].items()
            gate = {**gate, "context_fns": {self.driver.tool_prefix + k: v for k, v in named}}
        if rules or gate:
            self.gate = subgrant.Gate(rules, store=self.store, **(gate or {}))
            self.setup.gate = self.gate
        self.app = self.driver.build(team, self.setup)

    def converse(self):
        return self.driver.run(self.app, self.setup)

    def play(self, name=None):
        """Hold one conversation in a run, and return the run's ledger."""
        with self.gate.run(name) as self.run:
            self.answer = self.converse()
        return self.ledger()

    def ledger(self):
        flags = ["--allow-unenforced"] if self.gate.mode == "observe" else []
        if (path := self.run.path) is None:
            path = self.folder / "fetched.jsonl"
            path.write_text(self.run.root._ledger_text(), encoding="utf-8")
        return Ledger(path, *flags)
