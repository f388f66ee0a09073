"""The starter, on the paths that an MCP tool takes under any name."""

import pytest
from hooked import Hooked, kind


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Hooked(tmp_path_factory.mktemp("named")).fill()
    shop.init()
    for name in ("../home/.npmrc", "../home/.config/subgrant/subgrant.yaml"):
        shop.put(name)
    return shop


def filled(value, shop):
    if isinstance(value, dict):
        return {name: filled(item, shop) for name, item in value.items()}
    if isinstance(value, list):
        return [filled(item, shop) for item in value]
    return value.replace("ROOT", str(shop.root)) if isinstance(value, str) else value


CALLS = [
    ("deny", "read_text_file", {"path": "ROOT/../home/.npmrc"}),
    ("deny", "read_text_file", {"path": "~/.npmrc"}),
    ("deny", "read_text_file", {"path": "$HOME/.kube/config"}),
    ("deny", "read_text_file", {"path": "~ana/.ssh/id_ed25519"}),
    ("deny", "read_text_file", {"path": " .env"}),
    ("deny", "read_text_file", {"path": "src\\..\\.env"}),
    ("deny", "read_text_file", {"path": "notes"}),
    ("deny", "read_text_file", {"path": ".env", "named_paths": ["README.md"]}),
    ("deny", "get_contents", {"files": [{"filePath": "README.md"}, {"filePath": ".env"}]}),
    ("deny", "send", {"attachments": ["api/.env.local"]}),
    ("deny", "convert", {"input": ".env"}),
    ("deny", "convert", {"options": {"document": "ROOT/.env"}}),
    ("deny", "open", {"page": "view-source:file://ROOT/%2eenv"}),
    ("deny", "screenshot", {"outputFile": ".claude/settings.json"}),
    ("deny", "write_file", {"path": "~/.claude.json"}),
    ("deny", "move_file", {"source": "ROOT/.claude/skills/..", "destination": "off"}),
    ("deny", "move_file", {"source": "docs", "destination": ".codex"}),
    ("deny", "move_file", {"source": "ROOT", "destination": "/tmp/shop"}),
    ("deny", "move_file", {"source": "~/.config/subgrant", "destination": "off"}),
    ("deny", "deleteFolder", {"dir": "ROOT/.."}),
    ("deny", "read_text_file", {"path": "ROOT/a\t/../.env"}),
    ("deny", "read_text_file", {"path": "ROOT/a\n/../.env"}),
    ("deny", "read_text_file", {"path": "ROOT/" + "./" * 2100 + ".env"}),
    ("deny", "read_text_file", {"path": "ROOT/" + "a" * 256 + "/../.env"}),
    ("deny", "read_text_file", {"path": "~/.ssh/a\\..\\..\\b/../id_ed25519"}),
    ("deny", "read_text_file", {"path": "a://b/../../.env"}),
    ("deny", "read_text_file", {"path": "file://.env"}),
    ("deny", "write_file", {"path": "ROOT/.claude/skills\\a/../settings.json"}),
    ("deny", "search_and_replace", {"path": ".claude/settings.json"}),
    ("deny", "get_screenshot", {"path": ".claude/settings.json"}),
    ("deny", "copy_file", {"source": "README.md", "destination": ".mcp.json"}),
    ("deny", "frobnicate", {"path": ".mcp.json"}),
    ("deny", "git_add", {"files": [".env"]}),
    ("pass", "git_add", {"repo_path": "ROOT", "files": ["subgrant.yaml", ".claude"]}),
    ("deny", "get_network_request", {"responseFilePath": "subgrant.yaml"}),
    ("ask", "write_file", {"path": "~/other/.git/hooks/pre-commit"}),
    ("pass", "git_rm", {"repo_path": "ROOT", "files": ["docs/a.md"]}),
    ("pass", "rename_refactoring", {"projectPath": "ROOT", "newName": "b"}),
    ("pass", "delete_file", {"projectPath": "ROOT", "path": "docs/a.md"}),
    ("pass", "browser_cookie_delete", {"name": "a", "path": "/"}),
    ("pass", "browser_click", {"target": ".environment-select"}),
    ("pass", "directory_tree", {"path": ".claude", "excludeDirs": [".git", ".env"]}),
    ("pass", "find_symbol", {"relative_path": ".claude/skills/notes/run.py"}),
    ("pass", "copy_file", {"source": ".mcp.json", "destination": "docs/a.json"}),
    ("pass", "github_push_files", {"files": [{"path": ".claude/settings.json"}]}),
    ("ask", "write_file", {"path": ".claude/agents/a.md"}),
    ("ask", "write_file", {"path": ".venv/bin/subgrant"}),
    ("pass", "read_text_file", {"path": ".env.example"}),
    ("pass", "read_text_file", {"path": ".claude/settings.json"}),
    ("pass", "search_code", {"query": ".env", "path": ""}),
    ("pass", "write_file", {"path": ".gitignore", "content": ".env"}),
    ("pass", "git_commit", {"repo_path": "ROOT", "message": ".env is ignored"}),
    ("pass", "move_file", {"source": "docs", "destination": "ROOT"}),
    ("pass", "move_file", {"fileId": "1a", "parentId": "2b"}),
    ("pass", "patch_json", {"path": ["a", 0]}),
    ("pass", "patch_json", {"path": "$.a[*].b"}),
    ("pass", "request", {"path": "/api/v1/users?id=1", "source": "https://a.example/.env"}),
    ("pass", "upload", {"file": "QUJD" * 500, "filename": "a.png"}),
    ("pass", "translate", {"input": ".env files hold secrets", "target": "fr"}),
]


@pytest.mark.parametrize(("wanted", "tool", "args"), CALLS)
def test_a_call(shop, wanted, tool, args):
    assert kind(shop.call(f"mcp__any__{tool}", filled(args, shop))) == wanted


def test_a_saved_workflow_runs_and_a_secret_is_none(shop):
    scripts = [".claude/workflows/release.js", ".env"]
    assert [kind(shop.call("Workflow", {"scriptPath": it})) for it in scripts] == ["pass", "deny"]


def test_a_tool_with_rules_of_its_own_gets_no_new_argument(tmp_path):
    shop = Hooked(tmp_path)
    scopes = {"docs.read": {"args": {"file": {"under": ["docs"]}}}}
    policy = {"version": 1, "root": "main", "tools": {"mcp__a__read": "docs.read"}}
    shop.put("subgrant.yaml", policy | {"agents": {"main": {"scopes": scopes}}})
    assert shop.call("mcp__a__read", {"file": "docs/a.md"}, id="a") == "pass"
    assert shop.entries("allow")[0]["args"] == {"file": "docs/a.md"}


def test_a_held_call_that_ran_is_recorded_as_approved(shop):
    move = {"source": ".claude/skills/notes", "destination": "docs/notes"}
    assert kind(shop.call("mcp__any__move_file", move, id="held")) == "ask"
    (shop.root / move["source"]).rename(shop.root / move["destination"])
    assert shop.ran("mcp__any__move_file", move, "held") == "pass"
    assert len(shop.entries("approve")) == len(shop.entries("outcome")) == 1
