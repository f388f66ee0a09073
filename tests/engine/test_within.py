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
