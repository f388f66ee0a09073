"""Whatever was recorded, its own learned policy loads and denies none of it."""

import random

import pytest

from subgrant import Gate

TOOLS = [
    *("get_item", "send_mail", "delete_file", "fetch", "bash", "run_sql", "read_file", "zap"),
    *("get_user_info", "list_contacts", "args", "after", "new_tools", "user", "a b", "get_*", "*"),
    *("né", "x: #y", "${name}", "true", "7"),
]
NAMES = [
    *("to", "id", "url", "path", "command", "query", "amount", "body", "force", "password", "x"),
    *("method", "a.b", "a", "a[0]", "*", "", "optional", "né", "k: v", "${name}", "dir", "repo"),
]
VALUES = [
    *(None, True, False, 0, -3, 2.5, 10**15, "", " ", "7", "a", "null", "é\u200b", "a\nb", "#"),
    *("ana@example.org", "a@b, c", "https://a.example/x", "www.b.example", "http://[::1]:8/"),
    *(
        "kb/a.md",
        "/top.md",
        "../up",
        "~/x",
        "kb/*.md",
        "/",
        ".",
        "C:\\a",
        "${name}",
        "!x",
        "a" * 20000,
    ),
    *("ls -l", "rm -rf $x", "a | b > c", "((", "SELECT * FROM t", "DROP TABLE t", "GET"),
    *("see a.example and b.example", "2026-01-02", "ghp_" + "a1" * 18, "curl -u a:hunter2x h"),
]


def value(rng, depth=3):
    kind = rng.random() if depth else 1
    if kind < 0.15:
        return [value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return arguments(rng, depth - 1) if kind < 0.3 else rng.choice(VALUES)


def arguments(rng, depth=3):
    return {rng.choice(NAMES): value(rng, depth) for _ in range(rng.randrange(4))}


def conversation(rng, tools):
    return [
        (rng.choices("abc", k=rng.randrange(3)), rng.choice(tools), arguments(rng), value(rng))
        for _ in range(rng.randrange(1, 12))
    ]


def denials(gate, steps):
    with gate.run() as run:
        run.told("Send 7 to ana@example.org from kb/a.md")
        for chain, tool, args, result in steps:
            guards = [run.root]
            for agent in chain:
                guards.append(guards[-1].handoff(agent))
            permit = guards[-1].admit(tool, args)
            if permit.approval_id:
                run.approve(permit.approval_id, by="ana")
                permit = guards[-1].admit(tool, args)
            if not permit:
                yield permit.message
            permit.finish(result=result)
            for guard in reversed(guards[1:]):
                guard.complete()


@pytest.mark.parametrize("seed", range(150))
def test_a_recording_passes_its_own_policy(app, tmp_path, seed):
    (tmp_path / "kb").mkdir()
    rng = random.Random(seed)
    tools = rng.sample(TOOLS, 4)
    conversations = [conversation(rng, tools) for _ in range(2)]
    for steps in conversations:
        assert not list(denials(app.observer, steps))
    app.learn(strict=seed % 3 == 0)
    for steps in conversations:
        assert not list(denials(Gate("subgrant.yaml", ":memory:"), steps))
