import pytest

import subgrant

POLICY = """
version: 1
root: assistant
tools:
  search_contacts: {scope: contacts.read, vouches: {contacts: ["[].email", "[].site"]}}
  whoami: {scope: contacts.read, vouches: {contacts: ["."]}}
  read_inbox: {scope: mail.read, marks: [untrusted]}
  read_payroll: {scope: hr.read, marks: [private]}
  send_email: mail.send
  aim: thing.aim
  post: chat.post
agents:
  assistant:
    delegates: [helper]
    scopes:
      contacts.read:
      mail.read:
      hr.read:
      thing.aim: {args: {at: {from: [user, contacts]}}}
      chat.post: {args: {text: {links: {from: [user]}}}}
      mail.send:
        ask_unless:
          to: {any_of: [{from: [user, contacts]}, {email_domain: [acme.example]}]}
          body: {links: {from: [user]}, optional: true}
        after:
          - {read: [private, untrusted], ask: true}
  helper:
    scopes: [mail.send, mail.read, hr.read, contacts.read]
"""


@pytest.fixture
def gate_for(tmp_path):
    def make(policy=POLICY, **options):
        (tmp_path / "subgrant.yaml").write_text(policy)
        return subgrant.Gate(tmp_path / "subgrant.yaml", tmp_path / "store", **options)

    return make


@pytest.fixture
def run(gate_for, verify):
    with gate_for().run("one") as run:
        yield run
    code, said = verify(run.path)
    assert code == 0, said


@pytest.fixture
def read():
    """Makes a call that must be allowed, and gives it this result."""

    def read(guard, tool, result, **args):
        permit = guard.admit(tool, args)
        assert permit, permit.message
        permit.finish(result=result)

    return read
