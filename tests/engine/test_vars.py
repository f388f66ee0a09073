"""A policy's variables, from Python."""

import pytest

from subgrant import AuthorityDenied, Gate, analysis, wire

RULES = {"user": {"one_of": ["${principal}"]}, "shop": {"one_of": ["${shops}"]}}
POLICY = {
    "version": 1,
    "root": "clerk",
    "vars": ["principal", "shops"],
    "tools": {"order": "shop.order"},
    "agents": {"clerk": {"scopes": {"shop.order": {"args": RULES}}}},
}


def test_a_run_is_bound_by_its_values():
    gate, ran = Gate(POLICY, store=":memory:"), []

    @gate.tool
    def order(user, shop):
        ran.append((user, shop))

    with gate.run("r", principal="ana", vars={"shops": ("s1", 2)}):
        order("ana", 2)
        for user, shop in [("bo", "s1"), ("ana", "s3")]:
            with pytest.raises(AuthorityDenied):
                order(user, shop)
    assert ran == [("ana", 2)]

    with pytest.raises(ValueError, match="another value of the variable `shops`"):
        gate.run("r", vars={"shops": ["s3"]})
    with pytest.raises(ValueError, match="no value for the policy's variable `shops`"):
        gate.run(principal="ana")


def test_a_token_carries_the_filled_rules():
    key = wire.SigningKey.generate()
    run = Gate(POLICY, store=":memory:").run(principal="ana", vars={"shops": ["s1"]})
    chain = wire.mint(run.root, key, audience="shop")
    authority = wire.Verifier(key.public_key, audience="shop").verify(chain).authority
    assert '"ana"' in str(authority) and "${" not in str(authority)


def test_check_takes_values():
    held = analysis.check(POLICY, store=":memory:", vars={"shops": ["s1"]}).holdings[0].authority
    assert '"s1"' in str(held) and "__principal__" in str(held)
