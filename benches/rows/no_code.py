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
FILES = 100_000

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


def repository(folder: Path) -> None:
    """A project under the starter, in which git tracks `FILES` files and ignores a secret."""
    for number in range(FILES):
        file = folder / "src" / str(number // 100) / f"{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (folder / ".gitignore").write_text(".env\n")
    (folder / ".env").touch()
    for command in (["git", "init"], ["git", "add", "."], [PROGRAM, "init", "claude-code"]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)


def hook_row(folder: Path, entries: int, what: str, tool: str, arg: tuple[str, str]) -> Row:
    """A `{}` in the argument stands for a number, so that no call repeats the last."""
    session, is_first = f"{tool}-{entries}-{len(what)}", entries == 0
    read = {"file_path": str(folder / "src" / "app.py")}
    gate = subgrant.Gate(folder / "subgrant.yaml", store=folder / ".subgrant")
    with gate.run(session, vars={"project": str(folder), "home": str(Path.home())}) as run:
        # A sub-agent for every hundred entries.
        for _ in range(entries // 100):
            child = run.root.handoff("Explore", task="Find where the session is read")
            for _ in range(49):
                child.admit("Read", read).finish()
            child.complete()
    numbers = itertools.count()

    def event() -> bytes:
        name = f"new-{next(numbers)}" if is_first else session
        where = {"hook_event_name": "PreToolUse", "session_id": name, "cwd": str(folder)}
        args = {arg[0]: arg[1].replace("{}", str(next(numbers) % 100))}
        call = {"tool_name": tool, "tool_input": args, "tool_use_id": f"toolu_{next(numbers)}"}
        return json.dumps({**where, **call}).encode()

    hook = [PROGRAM, "hook", "claude-code"]
    subprocess.run(hook, input=event(), cwd=folder, check=True)
    name = "the first of a run" if is_first else f"run of {entries:,} entries"
    floor = {"/bin/true": wall_time(["/bin/true"], bytes, folder)}
    return Row(f"One hook process, {what}, {name}", wall_time(hook, event, folder), floor)


def hook_rows(folder: Path) -> Iterator[Row]:
    repository(folder)
    read = ("file_path", str(folder / "src" / "0" / "{}.py"))
    for entries in (0, 100, 100_000):
        yield hook_row(folder, entries, "a read", "Read", read)
    line = ("command", "npm test 2>&1 | tee out-{}.log && git diff")
    yield hook_row(folder, 100, "a command line", "Bash", line)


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
    yield from hook_rows(scratch.resolve() / "repository")
    (scratch / "subgrant.yaml").write_text(POLICY)
    server = [sys.executable, "-c", SERVER]
    direct = {"the server alone": round_trip(server, scratch)}
    proxied = round_trip([PROGRAM, "mcp", "--", *server], scratch)
    yield Row("One MCP call through the proxy, with a path rule and a ledger", proxied, direct)
