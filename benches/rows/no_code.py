"""One process of the Claude Code hook, and one call through the MCP proxy."""

from __future__ import annotations

import itertools
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Row, Sample

import subgrant

PROGRAM = shutil.which("subgrant") or "subgrant"
PROCESSES = 50
CALLS = 2000

POLICY = """
version: 1
root: agent
tools: {read_file: fs.read}
agents:
  agent:
    scopes: {fs.read: {args: {path: {under: [kb]}}}}
    budgets: {calls: 1000000}
"""

# It does next to nothing, so that the proxy's part stands out.
SERVER = """
import json, sys
for line in sys.stdin:
    result = {"content": [{"type": "text", "text": "served " * 100}]}
    answer = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": result}
    print(json.dumps(answer), flush=True)
"""


def wall_time(command: list[str], given: Callable[[], bytes], folder: Path) -> Sample:
    """The mean time from start to exit, so that the process that renews the snapshot counts too."""

    def sample() -> float:
        started = time.perf_counter()
        for _ in range(PROCESSES):
            assert not subprocess.check_output(command, input=given(), cwd=folder)
        return (time.perf_counter() - started) / PROCESSES

    return sample


def hook_row(folder: Path, entries: int) -> Row:
    is_first = entries == 0
    folder.mkdir()
    subprocess.run([PROGRAM, "init", "claude-code"], cwd=folder, check=True, capture_output=True)
    read = {"file_path": str(folder / "src" / "app.py")}
    gate = subgrant.Gate(folder / "subgrant.yaml", store=folder / ".subgrant")
    with gate.run("session") as run:
        # A sub-agent for every hundred entries.
        for _ in range(entries // 100):
            child = run.root.handoff("Explore", task="Find where the session is read")
            for _ in range(49):
                child.admit("Read", read).finish()
            child.complete()
    sessions = (f"new-{n}" for n in itertools.count()) if is_first else itertools.repeat("session")

    def event() -> bytes:
        where = {"hook_event_name": "PreToolUse", "session_id": next(sessions), "cwd": str(folder)}
        call = {"tool_name": "Read", "tool_input": read, "tool_use_id": "toolu_1"}
        return json.dumps({**where, **call}).encode()

    hook = [PROGRAM, "hook", "claude-code"]
    subprocess.run(hook, input=event(), cwd=folder, check=True)
    name = "the first of a run" if is_first else f"run of {entries:,} entries"
    floor = {"/bin/true": wall_time(["/bin/true"], bytes, folder)}
    return Row(f"One hook process, {name}", wall_time(hook, event, folder), floor)


def round_trip(command: list[str], folder: Path) -> Sample:
    """The median time from writing an allowed call to reading its result, over stdio."""
    params = {"name": "read_file", "arguments": {"path": str(folder / "kb" / "a.md")}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    line = json.dumps(call).encode() + b"\n"

    def sample() -> float:
        times, pipe = [], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder) as server:
            assert server.stdin and server.stdout
            for _ in range(CALLS):
                started = time.perf_counter()
                server.stdin.write(line)
                server.stdin.flush()
                assert b"served" in server.stdout.readline()
                times.append(time.perf_counter() - started)
            server.communicate()
        return statistics.median(times)

    return sample


def rows(scratch: Path) -> Iterator[Row]:
    for entries in (0, 100, 100_000):
        yield hook_row(scratch / str(entries), entries)
    (scratch / "subgrant.yaml").write_text(POLICY)
    server = [sys.executable, "-c", SERVER]
    direct = {"the server alone": round_trip(server, scratch)}
    proxied = round_trip([PROGRAM, "mcp", "--", *server], scratch)
    yield Row("One MCP call through the proxy, with a path rule and a ledger", proxied, direct)
