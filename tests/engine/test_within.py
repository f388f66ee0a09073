"""A policy within another, from Python."""

import json

import pytest

from subgrant import Authority, AuthorityDenied, Gate, Guard, analysis, wire

ORG = {
    "version": 1,
    "root": "org",
    "tools": {"refund": "pay.refund"},
    "agents": {"org": {"scopes": {"pay.refund": {"args": {"amount": {"max": 100}}}}}},
}
PROJECT = {"version": 1, "root": "clerk", "agents": {"clerk": {"scopes": ["pay.*"]}}}


@pytest.mark.parametrize("as_file", [False, True])
def test_a_gate_keeps_within_the_upper_policy(tmp_path, as_file):
    file = tmp_path / "org.json"
    file.write_text(json.dumps(ORG))
    gate, ran = Gate(PROJECT, store=":memory:", within=file if as_file else ORG), []

    @gate.tool
    def refund(amount):
        ran.append(amount)

    with gate.run():
        refund(100)
        with pytest.raises(AuthorityDenied):
            refund(101)
    assert ran == [100]


def test_a_token_brings_no_more_than_the_upper_policy_allows():
    key, gate = wire.SigningKey.generate(), Gate(PROJECT, store=":memory:", within=ORG)
    sender = Guard.issue("sender", Authority({"pay.*"}))
    chain, request = wire.mint(sender, key, audience="shop"), wire.Request.call("refund", {})
    verifier = wire.Verifier(key.public_key, audience="shop")
    root = verifier.run(gate, chain.present(key, request), request).root
    assert root.admit("refund", {"amount": 100})
    assert not root.admit("refund", {"amount": 101})


def test_check_and_diff_take_the_upper_policy():
    held = analysis.check(PROJECT, store=":memory:", within=ORG).holdings[0].authority
    assert "max: 100" in str(held)
    wider = {**PROJECT, "agents": {"clerk": {"scopes": ["pay.*", "iam.admin"]}}}
    assert analysis.diff(PROJECT, wider).widens
    assert not analysis.diff(PROJECT, wider, within=ORG).widens


def policy(tools, **entry):
    return {"version": 1, "root": "a", "tools": tools, "agents": {"a": entry}}


@pytest.mark.parametrize("name", ["gh_list", "gh_l*"])
def test_an_entry_of_the_lower_keeps_the_context_function_of_the_upper_pattern(name):
    org = policy({"gh_*": "repo"}, scopes=["repo"], ceilings={"rows": 5})
    functions = {"gh_*": lambda args: {"rows": args["n"]}}
    own = policy({name: "repo"}, scopes=["repo"])
    root = Gate(own, store=":memory:", within=org, context_fns=functions).run().root
    assert root.admit("gh_list", {"n": 5})
    assert not root.admit("gh_list", {"n": 6})


def test_a_pattern_that_the_upper_covers_keeps_its_marks_and_secrets():
    org = policy({"gh_*": "repo", "*_delete": "admin"}, scopes=["repo"])
    issues = {"scope": "other", "marks": ["untrusted"], "secret": ["note"]}
    rules = {"args": {"note": {"max_length": 9}}, "after": [{"read": "untrusted", "deny": True}]}
    own = policy({"gh_issue_*": issues}, scopes={"repo": rules})
    root = Gate(own, store=":memory:", within=org).run().root
    assert not root.admit("gh_issue_delete", {"note": "a"})
    assert root.admit("gh_push", {"note": "a"})
    assert root.admit("gh_issue_read", {"note": "dummy"})
    assert not root.admit("gh_push", {"note": "a"})
    assert "dummy" not in str(root.audit_log())
