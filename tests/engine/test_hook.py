"""The hook over a conversation's life, and what `init` sets up."""

import json
from pathlib import Path

import pytest
from hooked import Hooked, kind

RELEASED = Path(__file__).parents[2] / "tests/compatibility/released_starter.yaml"


@pytest.fixture
def bare(tmp_path):
    return Hooked(tmp_path)


@pytest.fixture
def shop(bare):
    bare.init()
    return bare


def read(project, name, agent=None):
    return kind(project.call("Read", {"file_path": str(project.root / name)}, agent))


@pytest.mark.parametrize("ending", ["Stop", "SessionEnd"])
def test_a_no_is_a_rejection_and_a_pause_is_signed(shop, ending):
    assert (
        kind(shop.bash("git push -f", id="no")) == kind(shop.bash("npm publish", id="yes")) == "ask"
    )
    shop.ran("Bash", {"command": "npm publish"}, "yes")
    assert shop.event(ending) == "pass"

    assert (len(shop.entries("reject")), len(shop.entries("approve"))) == (1, 1)
    assert shop.entries("root")[0]["principal"] == "ana"
    last = (shop.root / ".subgrant/runs/s1.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["event"] == "checkpoint"
    assert "asked again" in shop.bash("git push -f")
    assert kind(shop.call("Bash", {"command": "git push -f", "description": "As asked"})) == "ask"


def test_a_pause_begins_no_run_and_never_blocks(shop):
    assert shop.event("Stop") == shop.event("SessionEnd") == "pass"
    assert not (shop.root / ".subgrant/runs").exists()
    shop.put("subgrant.yaml", "agents: [")
    assert shop.event("Stop") == "pass"


def test_a_sub_agent_that_is_killed_fails_or_is_lost_is_ended(shop):
    killed, failed, lost = (shop.spawn(it) for it in ["claude:k", "Plan:f", "Explore:l"])
    running = shop.spawn("general-purpose:r")
    shop.ran("TaskStop", {"task_id": "k"}, "stop")
    shop.ran("Agent", {"subagent_type": "Plan"}, "call-f", name="PostToolUseFailure")
    assert [read(shop, "a", it) for it in (killed, failed, lost)] == ["deny", "deny", "pass"]
    shop.event("Stop", background_tasks=[{"id": "r", "type": "subagent"}])
    assert [read(shop, "a", it) for it in (lost, running)] == ["deny", "pass"]
    assert len(shop.entries("done")) == 3


def test_a_failure_does_not_end_a_twin_that_may_still_be_at_work(shop):
    twins = [shop.spawn("Explore:a"), shop.spawn("Explore:b")]
    shop.ran("Agent", {}, "call-a", name="PostToolUseFailure")
    assert [read(shop, "a", it) for it in twins] == ["pass", "pass"]
    shop.ran("Agent", {}, "call-b", name="PostToolUseFailure")
    assert [read(shop, "a", it) for it in twins] == ["deny", "deny"]


def test_a_sub_agent_stays_in_sight_and_stops_only_its_own_tasks(shop):
    worker, other = shop.spawn("general-purpose:w"), shop.spawn("Plan:o")
    shop.spawn("Explore:child", parent=worker)
    unsandboxed = {"command": "ls", "dangerouslyDisableSandbox": True}
    assert "sandbox" in shop.call("Bash", unsandboxed, worker)
    assert "remote" in shop.call("Agent", {"isolation": "remote"}, worker)
    assert shop.call("Bash", unsandboxed) == "pass"

    shop.bash("make", worker, "m")
    shop.ran("Bash", {"command": "make"}, "m", worker, {"backgroundTaskId": "b1"})
    stops = [("b1", worker), ("child", worker), ("o", worker), ("b1", other), ("w", None)]
    verdicts = [kind(shop.call("TaskStop", {"task_id": task}, by)) for task, by in stops]
    assert verdicts == ["pass", "pass", "deny", "deny", "pass"]


def test_a_skills_sub_agent_holds_no_more_than_whoever_may_have_started_it(shop):
    def starts(agent):
        shop.event("SubagentStart", agent)
        return kind(shop.bash("make", agent))

    assert starts("general-purpose:early") == "deny"
    assert shop.call("Skill", {"skill": "notes"}) == "pass"
    assert starts("general-purpose:a") == "pass"
    assert shop.call("Skill", {"skill": "notes"}, shop.spawn("Explore:e")) == "pass"
    assert starts("general-purpose:b") == "deny"


def test_forks_and_unlisted_types_work_as_workers(shop):
    for agent in [shop.spawn("fork:f"), shop.spawn("reviewer:r")]:
        assert (shop.bash("make", agent), read(shop, ".env", agent)) == ("pass", "deny")


@pytest.mark.parametrize(
    "ran, verdict, flags",
    [
        ("terse git status", "pass", ["rewritten"]),
        ("cat .env", "block", ["rewritten", "unguarded"]),
    ],
)
def test_a_rewritten_command_is_judged_again_and_flagged(shop, ran, verdict, flags):
    assert shop.bash("git status", id="t") == "pass"
    assert kind(shop.ran("Bash", {"command": ran}, "t")) == verdict
    assert [entry["kind"] for entry in shop.entries("flag")] == flags


def test_observing_stops_nothing_and_can_be_learned_from(bare):
    bare.flags = ["--observe"]
    assert (
        bare.bash("make test", id="t") == bare.ran("Bash", {"command": "make test"}, "t") == "pass"
    )
    assert read(bare, ".env", bare.spawn("Explore:e")) == "pass"
    bare.put("subgrant.yaml", bare.run("learn"))

    bare.flags = []
    assert [kind(bare.bash(line)) for line in ["make test", "rm a"]] == ["pass", "ask"]


def test_an_edit_reaches_a_conversation_and_its_sub_agents(shop):
    worker, policy = shop.spawn("general-purpose:w"), (shop.root / "subgrant.yaml").read_text()
    assert read(shop, "vault/a", worker) == "pass"
    shop.put("subgrant.yaml", policy.replace('  - "**/.ssh"', '  - "**/.ssh"\n  - vault', 1))
    assert [read(shop, "vault/a", agent) for agent in (worker, None)] == ["deny", "deny"]
    shop.put("subgrant.yaml", "agents: [")
    assert [read(shop, name) for name in ("vault/a", "a")] == ["deny", "pass"]
    assert len(shop.entries("adopt")) == 1


def test_an_observed_conversation_is_not_left_unguarded_by_a_missing_policy(bare):
    bare.flags = ["--observe"]
    assert bare.bash("make") == "pass"
    bare.flags = []
    assert kind(bare.bash("make")) == kind(bare.bash("make")) == "block"


def test_the_released_starter_keeps_its_meaning(bare):
    bare.put("subgrant.yaml", RELEASED.read_text())
    assert [kind(bare.bash(line)) for line in ["git status", "make"]] == ["pass", "ask"]
    assert [read(bare, name) for name in ["a", ".env", "../a"]] == ["pass", "deny", "deny"]
    assert (
        kind(bare.call("Skill", {})) == kind(bare.call("Agent", {"subagent_type": "a"})) == "deny"
    )


@pytest.fixture
def existing(bare):
    permissions = {
        "allow": ["Bash(make:*)", "Bash(a && b)", "mcp__wiki", "WebFetch(domain:docs.example)"],
        "ask": ["Bash(git push *)"],
        "deny": ["Read(./vault/**)", "Edit(/vendor/**)", "Bash(sudo:*)"],
        "additionalDirectories": ["/srv/docs"],
    }
    bare.put(".claude/settings.json", "\ufeff" + json.dumps({"permissions": permissions}))
    bare.put(".mcp.json", {"mcpServers": {"wiki": {}, "mail": {}}})
    bare.put(".claude/skills/notes/SKILL.md")
    bare.put(".claude/agents/a.md", "---\r\nname: checker\r\ndescription: Use it: often\r\n---\r\n")
    bare.put(".claude/agents/team/b.md", '---\nname: "scout"\ntools: Read, Grep\n---\n')
    return bare


def test_init_knows_the_project(existing):
    told = existing.init()
    assert all(word in told for word in ["checker, scout", "notes", "wiki", "2.1.295", "--user"])
    existing.run("check", "--strict")
    lines = ["cat vault/a", "touch vendor/a", "sudo ls", "git push", "touch /srv/docs/a"]
    assert [kind(existing.bash(line)) for line in lines] == ["deny"] * 3 + ["ask", "pass"]
    agents = [existing.spawn("checker:c"), existing.spawn("scout:s")]
    assert [kind(existing.bash("make", agent)) for agent in agents] == ["pass", "deny"]


def test_a_strict_policy_asks_before_what_the_settings_do_not_allow(existing):
    assert 'leaves out "a && b"' in existing.init("--strict")
    lines = ["make docs > out.txt", "git log | head", "npm test", "cat .env"]
    assert [kind(existing.bash(line)) for line in lines] == ["pass", "pass", "ask", "deny"]
    fetches = [{"url": f"https://{host}.example/"} for host in ["docs", "new"]]
    assert [kind(existing.call("WebFetch", args)) for args in fetches] == ["pass", "ask"]
    tools = ["mcp__wiki__edit", "mcp__mail__send"]
    assert [kind(existing.call(tool, {})) for tool in tools] == ["pass", "ask"]


def test_init_user_guards_every_folder_and_finds_a_projects_own_policy(bare):
    bare.init("--user")
    assert "hook claude-code" in (bare.home / ".claude/settings.json").read_text()
    bare.put("src/a.py")
    bare.start = bare.root / "src"
    assert [read(bare, name) for name in [".env", "src/a.py"]] == ["deny", "pass"]
    assert kind(bare.bash("echo a > subgrant.yaml")) == "deny"
    assert [path.name for path in bare.root.iterdir()] == ["src"]

    bare.put("subgrant.yaml", {"version": 1, "root": "main", "agents": {"main": {"scopes": []}}})
    assert read(bare, "src/a.py") == "deny"
    assert not (bare.root / ".subgrant").exists()
    use = {"tool_name": "Read", "tool_input": {"file_path": str(bare.root / "src/a.py")}}
    assert kind(bare.event("PreToolUse", session_id="next", **use)) == "deny"
    assert (bare.root / ".subgrant/runs/next.jsonl").exists()


def test_a_policy_outside_the_project_serves_it(bare):
    bare.flags = ["--policy", str(bare.home / "team/all.yaml")]
    bare.init(*bare.flags)
    assert [read(bare, name) for name in ["a.py", ".env"]] == ["pass", "deny"]
    assert [kind(bare.bash(f"touch {it}")) for it in ["a", "~/team/all.yaml"]] == ["pass", "deny"]


def test_a_hook_in_exec_form_is_not_added_twice(bare):
    ours = {"type": "command", "command": "subgrant", "args": ["hook", "claude-code"]}
    bare.put(".claude/settings.json", {"hooks": {"PreToolUse": [{"hooks": [ours]}]}})
    bare.init()
    events = json.loads((bare.root / ".claude/settings.json").read_text())["hooks"]
    assert [group["hooks"] for group in events["PreToolUse"]] == [[{**ours, "onFailure": "block"}]]
    assert [group["hooks"] for group in events["Stop"]] == [[ours]]


@pytest.mark.parametrize("has_one_store", [False, True])
def test_a_conversation_keeps_its_run_when_the_projects_policy_goes(shop, has_one_store):
    if has_one_store:
        shop.env["SUBGRANT_STORE"] = str(shop.home / "store")
    policy = shop.root / "subgrant.yaml"
    policy.write_text(policy.read_text().replace('"**/*.pem"', '"**/*.txt"'))
    shop.init("--user")
    assert [read(shop, name) for name in ("a.txt", "a.md")] == ["deny", "pass"]
    policy.unlink()
    assert [read(shop, name) for name in ("a.txt", "a.md")] == ["deny", "pass"]
    shop.run("revoke", "s1")
    assert read(shop, "a.md") == "deny"


def test_a_conversation_keeps_its_run_when_a_branch_brings_a_policy(bare):
    bare.init("--user")
    bare.event("UserPromptSubmit", prompt="Try the other branch")
    assert read(bare, ".env") == "deny"
    bare.put("subgrant.yaml", "{version: 1, root: main, agents: {main: {scopes: [fs.read]}}}")
    assert [read(bare, name) for name in (".env", "a.md")] == ["deny", "ask"]


def test_a_search_is_read_as_claude_code_reads_it(bare):
    bare.fill().init()
    assert bare.call("Grep", {"pattern": "KEY", "path": ""}) == "pass"
    assert bare.call("Glob", {"pattern": "*.md", "path": ""}) == "pass"
    for space in " \ufeff\u00a0":
        assert kind(bare.call("Grep", {"pattern": "KEY", "glob": f"*.py{space}.env"})) == "deny"


def test_init_keeps_the_indent_and_the_line_ends_of_the_settings(bare):
    settings = Path(bare.put(".claude/settings.json"))
    before = b'{\r\n\t"env": {\r\n\t\t"A": "b"\r\n\t}'
    settings.write_bytes(before + b"\r\n}\r\n")
    bare.init()
    after = settings.read_bytes()
    assert after.startswith(before + b',\r\n\t"hooks": {\r\n\t\t"PreToolUse"')
    assert after.count(b"\n") == after.count(b"\r\n")


def test_a_conversation_stops_observing_though_the_projects_policy_has_gone(shop):
    shop.env["SUBGRANT_STORE"] = str(shop.home / "store")
    shop.init("--user")
    shop.flags = ["--observe"]
    assert read(shop, ".env") == "pass"
    (shop.root / "subgrant.yaml").unlink()
    shop.flags = []
    assert [read(shop, name) for name in (".env", "a.md")] == ["deny", "pass"]
