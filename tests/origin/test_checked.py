"""What `check` and a gate warn of, and what `diff` finds, in origins and marks."""

import pytest

import subgrant
from subgrant import analysis

POLICY = """\
version: 1
root: lead
tools:
  search: {scope: contacts.read, vouches: {contacts: ["[].email"]}}
  inbox: {scope: mail.read, marks: [untrusted]}
  payroll: {scope: hr.read, marks: [private]}
  send: mail.send
agents:
  lead:
    delegates: [clerk]
    scopes:
      contacts.read:
      mail.read:
      hr.read:
      mail.send:
        args: {to: {from: [contacts]}, body: {links: {host: [a.example]}}, size: any}
        after:
          - {read: [untrusted], args: {size: {max: 10}, "*": any}}
          - {read: [private], deny: true}
  clerk:
    scopes: {mail.send: {}}
"""
CLERK = "mail.send: {}"


@pytest.fixture
def edited(tmp_path):
    def edited(old, new, name="new.yaml"):
        assert old in POLICY
        (tmp_path / name).write_text(POLICY.replace(old, new))
        return tmp_path / name

    return edited


@pytest.mark.parametrize(
    ("old", "new", "warnings"),
    [
        ("", "", []),
        ("from: [contacts]", "from: [user, contact]", [("unvouched_source", 16)]),
        ("{host: [a.example]}", "{from: [sites]}", [("unvouched_source", 16)]),
        ("{max: 10}", "{any_of: [{max: 1}, {from: [crm]}]}", [("unvouched_source", 18)]),
        ("read: [private]", "read: [private, secret]", [("unset_mark", 19)]),
        ("{max: 10}", "{min: 11, max: 10}", [("never_passes", 18)]),
        ("{max: 10}", "{any_of: [{max: 1}, {max: 2}]}", [("binds_nothing", 18)]),
        ("{max: 10}", '{shell: ["git stash:*"]}', [("binds_nothing", 18)]),
        ('{max: 10}, "*": any', "{max: 10}, to: any", [("never_passes", 18)]),
        ("{host: [a.example]}", "{host: []}", []),
        ("{host: [a.example]}", "{one_of: [a], prefix: b}", [("never_passes", 16)]),
        ("{host: [a.example]}", "{any_of: [{prefix: a}, {prefix: ab}]}", [("binds_nothing", 16)]),
        (CLERK, 'mail.send: {args: {to: {from: [user]}, "*": any}}', [("trimmed", 21)]),
        (
            CLERK,
            'mail.send: {after: {read: untrusted, args: {size: {min: 11}, "*": any}}}',
            [("never_passes", 21)],
        ),
        (CLERK, 'mail.send: {args: {size: {max: 100}, "*": any}}', []),
    ],
)
def test_check_warns_at_the_line(edited, old, new, warnings):
    found = analysis.check(edited(old, new)).warnings
    assert [(it.code, it.line) for it in found] == warnings, found


@pytest.mark.parametrize(
    "field", ["sender", "[].cc", "participants[].email", "owner.id", "replyTo", "from", "a.body"]
)
def test_a_field_that_an_author_fills_in_is_warned_of_on_loading(edited, field, capfd):
    path = edited('"[].email"', f'"[].email", id, message.id, from_date, iban, "{field}"')
    (warning,) = analysis.check(path).warnings
    assert (warning.code, warning.line) == ("untrusted_field", 4) and field in warning.message
    subgrant.Gate(path, ":memory:")
    assert warning.message in capfd.readouterr().err


SEND = "  send: mail.send\n"


@pytest.mark.parametrize(
    ("old", "new", "gain"),
    [
        ("from: [contacts]", "from: [contacts, user]", "`to`, if they come from `user`"),
        ("{host: [a.example]}", "{host: [a.example, b.example]}", "other values of `body`"),
        ("{max: 10}", "{max: 20}", "after reading `untrusted` with other values of `size`"),
        ("deny: true", "ask: true", "call `send` after reading `private`"),
        ("read: [private]", "read: [private, untrusted]", "call `send` after reading `private`"),
        ("marks: [private]", "marks: []", "call `payroll` without marking the run `private`"),
        ('"[].email"', '"[].email", phone', "the field `phone` of its result vouch as `contacts`"),
        ("marks: [untrusted]", "marks: [untrusted], vouches: {contacts: [id]}", "`inbox` and have"),
        (SEND, f"{SEND}  export: hr.read\n", "through `export` without marking the run `private`"),
    ],
)
def test_diff_shows_each_gain_for_certain_and_none_the_other_way(edited, old, new, gain):
    before, after = edited("", "", "old.yaml"), edited(old, new)
    gains = analysis.diff(before, after).gains
    assert any(gain in it.text and it.certain for it in gains), gains
    assert analysis.diff(after, before).gains == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"[].email"', "email"),
        ("{read: [private], deny: true}", "{read: private, deny: true}"),
    ],
)
def test_diff_finds_nothing_in_another_spelling(edited, old, new):
    found = analysis.diff(edited("", "", "old.yaml"), edited(old, new))
    assert found.gains == found.losses == []


def test_a_first_from_with_its_source_is_no_gain(edited, tmp_path):
    plain = POLICY.replace(', vouches: {contacts: ["[].email"]}', "")
    (tmp_path / "old.yaml").write_text(plain.replace("{from: [contacts]}", "any"))
    found = analysis.diff(tmp_path / "old.yaml", edited("", ""))
    assert found.gains == [] and found.losses


def test_a_scope_whose_marking_tool_is_gone_may_be_a_gain(edited):
    """Code can still check the scope alone, which set that tool's marks."""
    new = edited("  payroll: {scope: hr.read, marks: [private]}\n", "")
    gains = analysis.diff(edited("", "", "old.yaml"), new).gains
    assert any("use `hr.read` without marking the run `private`" in it.text for it in gains)
