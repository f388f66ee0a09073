"""`marks` and `after`."""

import pytest

import subgrant

MAIL = {"to": "bo@acme.example"}

STRICTER = """
version: 1
root: a
tools:
  payroll: {scope: hr.read, marks: [private]}
  send: mail.send
  fetch: web.fetch
  bash: shell.run
  write: fs.write
agents:
  a:
    scopes:
      hr.read:
      web.fetch: {after: [{read: [private], deny: true}]}
      mail.send: {after: [{read: private, args: {to: {email_domain: [acme.example]}}}]}
      shell.run: {args: {command: {shell: ["echo *"], writes: fs.write}}}
      fs.write: {after: [{read: [private], args: {path: {under: [vault]}}}]}
"""


def test_after_applies_once_every_mark_is_set_by_any_agent(run):
    run.root.admit("read_inbox", {})
    assert run.root.admit("send_email", MAIL)
    child = run.root.handoff("helper")
    child.admit("read_payroll", {})
    for guard in (run.root, child, run.root.handoff("helper")):
        permit = guard.admit("send_email", MAIL)
        assert not permit and permit.approval_id and "`private` and `untrusted`" in permit.message
    run.approve(permit.approval_id, by="ana")
    assert guard.admit("send_email", MAIL)


def test_a_denied_call_sets_no_mark(run):
    run.root.admit("read_inbox", {})
    child = run.root.handoff("helper")
    child.complete()
    assert not child.admit("read_payroll", {})
    assert run.root.admit("send_email", MAIL)


def test_a_check_of_the_scope_alone_sets_its_tools_marks(run):
    assert run.root.check("hr.read") and run.root.check("mail.read")
    assert not run.root.admit("send_email", MAIL)


def test_after_denies_narrows_and_binds_the_files_of_a_command(gate_for, tmp_path):
    root = gate_for(STRICTER).run().root
    calls = [
        ("fetch", {}),
        ("send", {"to": "eve@evil.example"}),
        ("send", {**MAIL, "bcc": "eve@evil.example"}),
        ("bash", {"command": f"echo a > {tmp_path}/open.txt"}),
    ]
    assert all(root.admit(*call) for call in calls)
    root.admit("payroll", {})
    permits = [root.admit(*call) for call in calls]
    assert not any(permit or permit.approval_id for permit in permits)
    assert root.admit("send", MAIL)
    assert root.admit("bash", {"command": f"echo a > {tmp_path}/vault/a.txt"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{read: [private], deny: true}", "{read: [private]}", "binds nothing"),
        ("{read: [private], deny: true}", "{deny: true}", "list of marks"),
        ("{read: [private], deny: true}", "{read: [], deny: true}", "list of marks"),
        ("deny: true", "deny: true, ask: true", "nothing else would bind"),
        ("deny: true", "after: []", "unknown key"),
        ("marks: [private]", "marks: ['a b']", "is not a name"),
        ("marks: [private]", "vouches: {user: [id]}", "what the user said"),
        ("marks: [private]", "vouches: {ids: []}", "list the fields"),
        ("marks: [private]", "vouches: {ids: ['a[0]']}", "between its brackets"),
        ("{email_domain: [acme.example]}", "{links: any}", "bind nothing"),
        ("{email_domain: [acme.example]}", "{links: {under: [a]}}", "cannot judge a link"),
    ],
)
def test_what_would_bind_nothing_does_not_load(gate_for, old, new, message):
    with pytest.raises(subgrant.PolicyError, match=message):
        gate_for(STRICTER.replace(old, new))
