"""The files of a command line, for the holder of a token."""

from subgrant import Gate, wire


def test_a_token_carries_the_rules_on_a_lines_commands_and_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = {"shell": ["*"], "except": ["git push *"], "reads": "fs.read"}
    scopes = {
        "shell.run": {"args": {"command": line}},
        "fs.read": {"args": {"path": {"under": ["src"], "except": [".env"]}}},
    }
    agents = {
        "lead": {"scopes": scopes, "delegates": ["builder"]},
        "builder": {"scopes": ["shell.run"]},
    }
    policy = {"version": 1, "root": "lead", "tools": {"bash": "shell.run"}, "agents": agents}
    key = wire.SigningKey.generate()
    verifier = wire.Verifier(key.public_key, audience="ci")
    request = wire.Request.call("build", {})
    lines = ["make", "cat src/a.py", "cat a.py", "python src/.env", "git -C src push"]

    def allowed_by_a_token_of(agent):
        chain = wire.mint(agent, key, audience="ci")
        guard = verifier.accept(chain.present(key, request), request)
        return [it for it in lines if guard.check("shell.run", args={"command": it})]

    with Gate(policy, store=":memory:").run() as run:
        assert allowed_by_a_token_of(run.root) == ["make", "cat src/a.py"]
        assert allowed_by_a_token_of(run.root.handoff("builder")) == ["make"]
