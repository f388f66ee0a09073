"""Calls that the real programs cannot be made to send offline, or at the same time."""

import json

import pytest

from .events import call, send, shell

WEB = """
version: 1
root: main
agents:
  main:
    scopes:
      web.search:
      web.fetch: {args: {url: {host: [docs.example]}, "*": any}}
"""

TEAM = """
version: 1
root: main
agents:
  main:
    scopes: [fs.read, shell.run]
    hands_down: [fs.write]
    delegates: [reader, writer]
  reader: {scopes: [fs.read]}
  writer: {scopes: [fs.read, fs.write, shell.run]}
"""

GOOD, BAD = "https://docs.example/a", "https://other.example/"


def opening(*pages):
    return {"open": [{"ref_id": page} for page in pages]}


@pytest.mark.parametrize(
    ("host", "tool", "args", "passes"),
    [
        ("gemini", "web_fetch", {"prompt": f"Compare {GOOD} with\n{GOOD}/b"}, True),
        ("gemini", "web_fetch", {"prompt": f"Compare {GOOD} with {BAD}"}, False),
        ("gemini", "web_fetch", {"prompt": f"{GOOD}\ufeff{BAD}"}, False),
        ("gemini", "web_fetch", {"prompt": BAD, "url": GOOD}, False),
        ("gemini", "web_fetch", {"prompt": "other.example"}, False),
        ("gemini", "web_fetch", {"url": GOOD}, True),
        ("gemini", "google_web_search", {"query": "x"}, True),
        ("gemini", "a_new_tool", {}, False),
        ("codex", "webrun", {"search_query": [{"q": "x"}], **opening("turn0search1")}, True),
        ("codex", "webrun", opening(GOOD), True),
        ("codex", "webrun", opening(GOOD, BAD), False),
        ("codex", "webrun", {"find": [{"ref_id": "other.example", "pattern": "x"}]}, False),
        ("codex", "write_stdin", {"session_id": 1, "chars": ""}, True),
        ("codex", "write_stdin", {"session_id": 1, "chars": "ls\n"}, False),
        ("codex", "clocksleep", {"duration_ms": 1}, True),
        ("codex", "a_new_tool", {}, False),
    ],
)
def test_each_url_is_judged_and_an_unknown_tool_is_denied(project, host, tool, args, passes):
    project.write("subgrant.yaml", WEB)
    printed = call(project, host, tool, args)
    assert printed == "" if passes else '"deny"' in printed


def test_the_starter_judges_each_file_that_gemini_reads(project):
    project.subgrant("init", "gemini")

    def reads(*include):
        return call(project, "gemini", "read_many_files", {"include": include}) == ""

    assert reads("src/app.py", ".gitignore") and reads("src/**") and reads("**/*.py")
    secret = [".env", "**/*", "*.PEM", "src/*/../../.env", "{.,src}/.env", "%2eenv", "../home/**"]
    assert [pattern for pattern in secret if reads("src/app.py", pattern)] == []
    for path in (".env", "@/.env", "%2eenv", str(project.home / ".ssh" / "id_ed25519")):
        assert '"deny"' in call(project, "gemini", "read_file", {"file_path": path})


def test_the_starter_lets_gemini_keep_its_plans_and_not_its_settings(project):
    project.subgrant("init", "gemini")

    def writes(name):
        args = {"file_path": str(project.home / ".gemini" / name), "content": ""}
        return call(project, "gemini", "write_file", args) == ""

    assert all(map(writes, ["tmp/app/s1/plans/a.md", "tmp/app/memory/MEMORY.md", "GEMINI.md"]))
    assert not any(map(writes, ["settings.json", "trustedFolders.json", ".env", "tmp/bin/rg"]))


def test_gemini_is_bound_by_every_sub_agent_until_each_has_ended(project):
    project.write("subgrant.yaml", TEAM)
    reader = {"tool_name": "invoke_agent", "tool_input": {"agent_name": "reader", "prompt": "x"}}

    def may_run_commands():
        return shell(project, "gemini", "ls") == ""

    for name in ("BeforeTool", "BeforeTool", "AfterTool"):
        assert send(project, "gemini", name, **reader) == ""
        assert not may_run_commands()
    send(project, "gemini", "AfterTool", **reader)
    assert may_run_commands()

    send(project, "gemini", "BeforeTool", **reader)
    send(project, "gemini", "BeforeAgent", prompt="The user refused that hand-off")
    assert may_run_commands()

    # The main thread could be the caller, and it only hands this scope down.
    assert call(project, "gemini", "invoke_agent", {"agent_name": "writer", "prompt": "x"}) == ""
    assert '"deny"' in call(project, "gemini", "write_file", {"file_path": "a", "content": ""})
    assert project.verified_entries()


def test_gemini_is_charged_for_each_repeat_of_a_call(project):
    budget = "version: 1\nroot: main\nagents:\n  main: {scopes: [shell.run], budgets: {calls: 2}}\n"
    project.write("subgrant.yaml", budget)
    assert [shell(project, "gemini", "ls") == "" for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_no_policy_lets_an_agent_approve_its_own_call(project, host):
    project.write("subgrant.yaml", "version: 1\nroot: main\nagents: {main: {scopes: [shell.run]}}")
    for line in ("subgrant approve s1 a1", "ls && uv run subgrant --store . 'approve' s1 a1"):
        assert "only the user can approve" in shell(project, host, line)
    assert shell(project, host, "git commit -m 'Explain subgrant approve'") == ""


@pytest.mark.parametrize("host", ["codex", "gemini"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"hook_event_name": "Unheard", "session_id": "s", "tool_name": "Bash"}',
        '{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash"}',
        '{"hook_event_name": "BeforeTool", "session_id": "s", "tool_name": "glob"}',
    ],
)
def test_input_that_cannot_be_read_blocks_with_a_reason(project, host, text):
    project.write("subgrant.yaml", WEB)
    assert project.subgrant("hook", host, input=text, code=2).startswith("subgrant: ")


def test_an_approval_outlives_the_sub_agent_that_was_held(project):
    project.subgrant("init", "gemini")
    child = {"tool_name": "invoke_agent", "tool_input": {"agent_name": "generalist", "prompt": "x"}}

    def in_a_new_sub_agent():
        send(project, "gemini", "BeforeTool", **child)
        printed = shell(project, "gemini", "git reset --hard")
        send(project, "gemini", "AfterTool", **child)
        send(project, "gemini", "AfterAgent")
        return printed

    project.approve(in_a_new_sub_agent())
    assert in_a_new_sub_agent() == "" and "subgrant approve" in in_a_new_sub_agent()


def test_geminis_search_is_not_taken_to_heed_ripgreps_own_ignore_file(project):
    project.subgrant("init", "gemini")
    assert call(project, "gemini", "grep_search", {"pattern": "PASSWORD"}) == ""
    (project.root / ".gitignore").rename(project.root / ".ignore")
    assert ".env" in call(project, "gemini", "grep_search", {"pattern": "PASSWORD"})


def test_geminis_search_is_judged_by_what_ripgrep_may_read_too(project):
    def search(**more):
        return call(project, "gemini", "grep_search", {"pattern": "PASSWORD", **more})

    project.subgrant("init", "gemini")
    project.write("../home/.config/git/ignore", project.read(".gitignore"))
    project.write(".gitignore", "")
    assert search() == search(include_pattern="*.py") == ""
    assert ".env" in search(include_pattern=".env")

    everything = {"context": {"fileFiltering": {"respectGitIgnore": False}}}
    project.write("../home/.gemini/settings.json", json.dumps(everything))
    assert ".env" in search() and search(include_pattern="*.py") == ""
