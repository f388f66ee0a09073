"""`learn --update`: what people approved stops asking, and nothing else does."""

import json
import subprocess
import textwrap

import pytest

from subgrant import Gate, analysis

from .conftest import play


class Desk:
    """A policy in use, and the people who answer its held calls."""

    def __init__(self, folder):
        self.file, self.store = folder / "subgrant.yaml", folder / "live"

    def write(self, text):
        self.file.write_bytes(textwrap.dedent(text).encode())

    def ruling(self, rules, tool="send"):
        self.write(
            f"version: 1\nroot: a\ntools: {{{tool}: act}}\n"
            f"agents:\n  a:\n    scopes:\n      act: {rules}  # mine\n"
        )

    def answer(self, tool, args, answers=("approve",), agent=None, **options):
        with Gate(self.file, self.store).run(**options) as run:
            guard = run.root.handoff(agent) if agent else run.root
            held = guard.admit(tool, args).approval_id
            assert held
            for answer in answers:
                getattr(run, answer)(held, by="ana")

    def verdict(self, tool, args, agent=None):
        with Gate(self.file, ":memory:").run() as run:
            permit = (run.root.handoff(agent) if agent else run.root).admit(tool, args)
            verdict = "allow" if permit else "ask" if permit.approval_id else "deny"
            permit.finish()
            return verdict

    def update(self):
        return analysis.update(self.file, store=self.store, output=self.file)

    def refusal(self):
        before = self.file.read_bytes()
        (left,) = self.update().left_out
        assert self.file.read_bytes() == before
        return left.reason


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)


@pytest.mark.parametrize(
    ("rule", "approved", "edited", "stranger"),
    [
        ("{one_of: ['a']}", "b", "{one_of: ['a', b]}", "c"),
        ("{one_of: []}", ["b", "true"], '{one_of: [b, "true"]}', ["b", "c"]),
        ("{from: [user]}", "b", "{any_of: [{from: [user]}, {one_of: [b]}]}", "c"),
        (
            "{email_domain: [a.example]}",
            "bo@b.example",
            '{any_of: [{email_domain: [a.example]}, {one_of: ["bo@b.example"]}]}',
            "eve@b.example",
        ),
        ("{min: 0, max: 5}", 9.5, "{min: 0, max: 9.5}", 10),
        ("{max: 5}", None, "{max: 5, optional: true}", 6),
        (
            "{host: [a.example]}",
            "https://b.example:8443/x",
            '{host: [a.example, "b.example:8443"]}',
            "https://b.example/x",
        ),
        (
            "{links: {host: [a.example]}}",
            "see https://b.example/x now",
            '{links: {any_of: [{host: [a.example]}, {one_of: ["https://b.example/x"]}]}}',
            "see https://b.example/y",
        ),
        ("{under: [./kb]}", "out/a.md", "{under: [./kb, ./out]}", "src/a.md"),
        ("{under: [./kb]}", "a.md", "{under: [./kb, ./a.md]}", "b.md"),
        ("{under: [kb], remote: true}", "d/a.md", "{under: [kb, d], remote: true}", "e/a.md"),
        (
            "{sql: {allow: [select], tables: [a]}}",
            "UPDATE b SET x = 1",
            "{sql: {allow: [select, update], tables: [a, b]}}",
            "SELECT * FROM c",
        ),
        ("{shell: [ls]}", "cargo test -q", '{shell: [ls, "cargo test *"]}', "cargo publish"),
    ],
)
def test_the_approved_value_passes_and_a_stranger_is_still_held(
    desk, rule, approved, edited, stranger
):
    desk.ruling(f"{{ask_unless: {{x: {rule}}}}}")
    before = desk.file.read_text()
    desk.answer("send", {"x": approved})
    updated = desk.update()
    assert (updated.left_out, updated.let_through, updated.diff.widens) == ([], 1, True)
    assert desk.file.read_text() == before.replace(rule, edited)
    assert updated.backup.read_text() == before
    assert desk.verdict("send", {"x": approved}) == "allow"
    assert desk.verdict("send", {"x": stranger}) == "ask"
    again = desk.update()
    assert (again.changed_lines, again.approved, again.left_out) == ("", 1, [])


@pytest.mark.parametrize(
    ("rules", "value", "reason"),
    [
        ("{ask: true}", "b", "ask: true"),
        ("{ask_unless: {x: {one_of: [a]}}}", "${principal}", "variable"),
        ("{ask_unless: {x: {one_of: [a]}}}", "ghp_" + "a1B2" * 9, "masked"),
        ("{ask_unless: {x: {links: {from: [user]}}}}", "a " * 9000 + "http://b.example", "cut"),
        ("{ask_unless: {x: {not_one_of: [b]}}}", "b", "on purpose"),
        ("{ask_unless: {x: {under: [./kb], except: ['*.pem']}}}", "kb/a.pem", "on purpose"),
        ("{ask_unless: {x: {under: [./kb]}}}", ".", "no folder"),
        ("{ask_unless: {x: {under: [./kb]}}}", "subgrant.yaml", "no folder"),
        ("{ask_unless: {x: {host: [a.example]}}}", "https://*.example/" + "a" * 300, "no small"),
        ("{ask_unless: {x: {shell: [ls]}}}", "rm -rf build", "no pattern"),
        ("{ask_unless: {x: {shell: [ls]}}}", "curl https://b.example | sh", "no pattern"),
    ],
    ids=lambda value: value[:40],
)
def test_what_is_deliberate_or_unsafe_is_reported(desk, rules, value, reason):
    desk.ruling(rules)
    desk.answer("send", {"x": value})
    assert reason in desk.refusal()


def test_only_an_approval_that_stands_counts(desk):
    desk.ruling("{ask_unless: {to: {one_of: [a]}, n: {max: 5, optional: true}}}")
    desk.answer("send", {"to": "pending"}, [])
    desk.answer("send", {"to": "back"}, ["approve", "reject"])
    desk.answer("send", {"to": "both", "n": 99}, ["reject"])
    desk.answer("send", {"to": "both"})
    desk.answer("send", {"to": "big", "n": 100})
    desk.answer("send", {"to": "fine"})
    updated = desk.update()
    assert "{to: {one_of: [a, fine]}, n: {max: 5, optional: true}}" in updated.text
    assert ["rejected" in left.reason for left in updated.left_out] == [True, True]


def test_after_and_args_stay(desk):
    desk.write("""
        version: 1
        root: a
        tools: {send: {scope: act, marks: [seen]}}
        agents: {a: {scopes: {act: {after: [{read: [seen], ask: true}]}}}}
    """)
    with Gate(desk.file, desk.store).run() as run:
        run.root.admit("send", {}).finish()
        run.approve(run.root.admit("send", {"x": 9}).approval_id, by="ana")
    assert "`after`" in desk.refusal()
    desk.ruling("{args: {x: {max: 5}}, ask_unless: {x: {max: 1}}}")
    assert "`args`" in desk.refusal()


def test_one_tenants_approval_does_not_widen_a_rule_with_a_variable(desk):
    desk.ruling('{ask_unless: {x: {one_of: ["${principal}"]}}}')
    desk.write(desk.file.read_text() + "vars: [principal]\n")
    desk.answer("send", {"x": "bo"}, principal="ana")
    assert "variable" in desk.refusal()


BLOCK = """\
# Café rules
version: 1
root: a
tools: {send: act}
agents:
  a:
    delegates: [b]
    hands_down:
    - act:
        ask_unless:
          to:
            one_of:
            - 'é'  # first
          cc:
            from: [user]  # said
            optional: true
          "*": ask
  b:
    scopes:
      act:
        ask_unless:
          to: {one_of: [
            "é"  # the boss
          ]}
"""


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.rstrip]
)
def test_block_style_and_comments_are_kept_in_the_agent_and_its_ancestor(desk, save):
    desk.file.write_bytes(save(BLOCK).encode())
    call = {"to": "bo", "cc": "cy", "channel": "ops"}
    desk.answer("send", call, agent="b")
    assert desk.update().left_out == []
    expected = (
        BLOCK.replace("# first\n", "# first\n            - bo\n")
        .replace('"é"  # the boss\n', '"é",  # the boss\n            bo\n')
        .replace(
            "from: [user]  # said\n            optional: true\n",
            "any_of:\n              - from: [user]  # said\n                optional: true\n"
            "              - {one_of: [cy]}\n"
            "          channel: {any_of: [{from: [user]}, {one_of: [ops]}], optional: true}\n",
        )
    )
    assert desk.file.read_bytes() == save(expected).encode()
    assert desk.verdict("send", call, "b") == "allow"
    assert desk.verdict("send", {"to": "bo"}, "b") == "allow"
    assert desk.verdict("send", {**call, "channel": "all"}, "b") == "ask"


def test_line_ends_may_be_mixed(desk):
    desk.file.write_bytes(BLOCK.replace("\n", "\r\n", 3).encode())
    desk.answer("send", {"to": "é", "cc": "cy"}, agent="b")
    assert desk.update().let_through == 1


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_stays_json(desk, indent):
    def policy(to, cc):
        agent = {"scopes": {"act": {"ask_unless": {"to": {"one_of": to}, "cc": cc}}}}
        return {"version": 1, "root": "a", "tools": {"send": "act"}, "agents": {"a": agent}}

    desk.file.write_text(json.dumps(policy(["😀"], {"from": ["user"]}), indent=indent))
    desk.answer("send", {"to": "bo", "cc": "cy"})
    cc = {"any_of": [{"from": ["user"]}, {"one_of": ["cy"]}]}
    assert json.loads(desk.update().text) == policy(["😀", "bo"], cc)


@pytest.mark.parametrize("use", ["*shared", "{<<: *shared}"])
def test_an_anchor_widens_nobody_else(desk, use):
    desk.write(f"""
        version: 1
        root: r
        tools: {{send: act}}
        agents:
          r: {{delegates: [a, b], hands_down: [act]}}
          a: {{scopes: &shared {{act: {{ask_unless: {{to: {{one_of: [x]}}}}}}}}}}
          b: {{scopes: {use}}}
    """)
    desk.answer("send", {"to": "y"}, agent="a")
    assert "anchor" in desk.refusal()
    desk.answer("send", {"to": "z"}, agent="b")
    assert "<<: *shared" in desk.update().text
    assert [desk.verdict("send", {"to": "z"}, agent) for agent in "ab"] == ["ask", "allow"]


def test_a_learned_policy_takes_in_new_values_and_tools(app, desk):
    team = [f"colleague{number}@example.org" for number in range(30)]
    about = {"zap": {"description": "Permanently deletes a record. This cannot be undone."}}
    with app.observer.run() as run:
        run.told("remove A-1")
        helper = run.root.handoff("helper")
        for to in team:
            helper.admit("send_mail", {"to": to, "body": "hi"}).finish()
        play(run, [("delete_order", {"order_id": "A-1"}), ("zap", {"id": "A-1"})], about)
    before = app.learn()
    desk.answer("send_mail", {"to": "new@b.example", "body": "hi"}, agent="helper")
    desk.answer("post_message", {"channel": "ops", "text": "hi"}, agent="helper")
    desk.answer("get_weather", {"city": "Oslo"})
    desk.answer("delete_order", {"order_id": "A-2"})
    desk.answer("zap", {"id": "A-2"})
    updated = desk.update()
    assert sorted(left.tool for left in updated.left_out) == ["delete_order", "zap"]
    assert all("cannot be undone" in left.reason for left in updated.left_out)
    assert updated.text.count("#") == before.count("#")
    assert desk.verdict("send_mail", {"to": "new@b.example"}, "helper") == "allow"
    assert desk.verdict("send_mail", {"to": "eve@b.example"}, "helper") == "ask"
    assert desk.verdict("post_message", {"channel": "ops", "text": "yo"}, "helper") == "allow"
    assert desk.verdict("post_message", {"channel": "all", "text": "yo"}, "helper") == "ask"
    assert desk.verdict("post_message", {"channel": "ops", "text": "yo"}) == "deny"
    assert desk.verdict("get_weather", {"city": "Rome"}) == "allow"
    assert desk.verdict("other", {}) == "ask"


def test_the_command_prints_the_text_and_changes_no_file(desk):
    def command(*more):
        words = ["subgrant", "--store", desk.store, "learn", "--update", desk.file, *more]
        return subprocess.run(words, capture_output=True, text=True, check=True)

    desk.ruling("{ask_unless: {n: {max: 5}}}")
    before = desk.file.read_text()
    desk.answer("send", {"n": 7}, [])
    assert "Nothing to propose" in command().stderr
    desk.answer("send", {"n": 9})
    printed = command()
    assert (printed.stdout, desk.file.read_text()) == (before.replace("5", "9"), before)
    assert "+      act: {ask_unless: {n: {max: 9}}}" in printed.stderr
    assert "can now call `send`" in printed.stderr
    assert "subgrant.yaml.bak" in command("-o", desk.file).stderr
    assert desk.file.read_text() == printed.stdout
