"""`diff --replay` plays words, marks and results, and says where a ledger cannot tell."""

import pytest

import subgrant
from subgrant import analysis, evidence

CONTACTS = [{"email": "ana@example.org", "boss": "cy@example.org", "bio": "A line.\nAnother."}]
RECIPIENTS = ["bo@example.net", "ana@example.org", "cy@example.org", "eve@evil.example"]


def policy(sources=(), fields=(), search=None, **send):
    tools = {
        "search": {"scope": "read"},
        "payroll": {"scope": "hr", "marks": ["hr"]},
        "send": "mail",
    }
    if fields:
        tools["search"]["vouches"] = {"book": list(fields)}
    if sources:
        send["ask_unless"] = {"to": {"from": list(sources)}}
    agents = {"a": {"scopes": {"read": search, "hr": search, "mail": send}}}
    return {"version": 1, "root": "a", "tools": tools, "agents": agents}


CLOSED = {"version": 1, "root": "a", "agents": {"a": {}}}
BOTH = ["user", "book"]


@pytest.fixture
def record(tmp_path, read):
    def record(rules=None, contacts=CONTACTS, first=None):
        mode = "enforce" if rules else "observe"
        with subgrant.Gate(rules, tmp_path / "store", mode=mode).run() as run:
            run.told("Mail bo@example.net")
            if first:
                read(run.root, first, None)
            read(run.root, "search", contacts, name="Ana")
            for to in RECIPIENTS:
                run.root.admit("send", {"to": to}).finish()
        return run

    return record


def verdicts(ledger, new):
    (replay,) = analysis.diff(CLOSED, new, replay=[ledger]).replay
    changed = {call.action.args.get("to"): call.new for call in replay.changed}
    return " ".join(changed.get(to, "deny") for to in RECIPIENTS)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (policy(["user"]), "allow ask ask ask"),
        (policy(BOTH, ["email"]), "allow allow ask ask"),
        (policy(["book"], ["[].email", "[].boss"]), "ask allow allow ask"),
        (policy(BOTH, ["phone"]), "allow ask ask ask"),
        # Observing keeps nothing of a field with a line break.
        (policy(BOTH, ["email", "bio"]), "allow allow unknown unknown"),
        (policy(BOTH, ["*"]), "allow allow allow unknown"),
        # A call that the policy denies gives no result.
        (policy(BOTH, ["email"], {"args": {"name": {"one_of": ["Bo"]}}}), "allow ask ask ask"),
    ],
)
def test_an_observed_run_serves_any_vouches(record, new, expected):
    assert verdicts(record(), new) == expected


def test_a_list_that_observing_cut_short_leaves_the_rest_unknown(record):
    many = [{"email": "ana@example.org"}] * 2000 + [{"email": "cy@example.org"}]
    assert verdicts(record(contacts=many), policy(BOTH, ["email"])) == "allow allow unknown unknown"


@pytest.mark.parametrize(
    ("recorded", "new", "expected"),
    [
        (policy(BOTH, ["email"]), policy(BOTH, ["email"]), "allow allow ask ask"),
        (policy(BOTH, ["email"]), policy(["user"], ["boss"]), "allow ask ask ask"),
        (policy(BOTH, ["email"]), policy(BOTH, ["email", "boss"]), "allow allow unknown unknown"),
        (policy(BOTH, ["email"]), policy(BOTH, ["boss"]), "allow unknown unknown unknown"),
        (policy(["book"], ["email"]), policy(BOTH, ["email"]), "unknown allow unknown unknown"),
    ],
)
def test_an_enforced_run_serves_only_what_its_policy_wanted(record, recorded, new, expected):
    assert verdicts(record(recorded), new) == expected


def test_a_redacted_bundle_tells_nothing(record, tmp_path):
    evidence.export(record().id, tmp_path / "b.json", store=tmp_path / "store", redact=True)
    (replay,) = analysis.diff(CLOSED, policy(BOTH, ["email"]), replay=[tmp_path / "b.json"]).replay
    assert [call.new for call in replay.changed if call.action.tool == "send"] == ["unknown"] * 4


def test_marks_are_those_that_the_new_policy_would_set(record):
    new = policy(["user"], after=[{"read": ["hr"], "deny": True}])
    assert verdicts(record(), new) == "allow ask ask ask"
    assert verdicts(record(first="payroll"), new) == "deny deny deny deny"


def test_a_mark_is_unknown_if_the_call_that_sets_it_is(record):
    after = [{"read": ["hr"], "deny": True}]
    new = policy(["user"], search={"args": {"name": {"prefix": "A"}}}, after=after)
    run = record(policy(["user"]), first="payroll")
    assert verdicts(run, new) == "unknown unknown unknown unknown"
