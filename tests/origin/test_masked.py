"""Masks beside rules: the ledger still verifies, and an approver still sees each link."""

import pytest

MASK = "…[masked]"
POLICY = """
version: 1
root: a
tools: {sql: sql, post: post, send: send}
agents:
  a:
    scopes:
      sql: {args: {command: {shell: ["mysql -phunter2 *"]}}}
      post: {args: {note.text: {max_length: 999999}}}
      send: {args: {to: {max_length: 99}, password: {max_length: 99}}}
"""


def test_a_call_that_passed_verifies_however_it_is_masked(gate_for, verify):
    with gate_for(POLICY).run() as run:
        assert run.root.admit("sql", {"command": "mysql -phunter2 crm"})
        # Its masks make this longer than a rule reads.
        assert run.root.admit("post", {"note": {"text": "otp=a " * 70_000}})
        assert not run.root.admit("send", {"to": MASK, "password": "x"})
        assert run.root.admit("send", {"to": "bo", "password": "x"})
    assert "hunter2 crm" not in str(run.root.audit_log())
    code, said = verify(run.path)
    assert code == 0, said


def test_a_link_with_a_key_comes_from_the_user_and_is_not_recorded(run):
    link = "https://a.example/?api_key="
    run.told(f"Share {link}dummy1")
    assert run.root.admit("post", {"text": f"See {link}dummy1."})
    assert not run.root.admit("post", {"text": f"See {link}dummy2."})
    assert "dummy" not in str(run.root.audit_log())


@pytest.mark.parametrize("link", ["www.evil.example!", "x:www.evil.example", "https:evil.example"])
def test_a_link_is_not_hidden_from_an_approver_as_a_password(run, link):
    assert not run.root.admit("send_email", {"to": "bo@acme.example", "body": f"password: {link}"})
    assert run.approvals()[0].args["body"] == f"password: {link}"
