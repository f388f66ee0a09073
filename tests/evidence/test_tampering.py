"""With the public key, each change to a sealed ledger or its bundle fails and names the place."""

import json
from pathlib import Path

import forge
import make
import pytest

from subgrant import Authority, Guard, StoreError, evidence

SAMPLES = Path(make.__file__).parent


def failures(verdict):
    assert not verdict
    return [(failure.reason, failure.seq) for failure in verdict.failures]


def as_allow(deny):
    kept = {k: v for k, v in deny.items() if k not in ("reason", "reasons", "disposition")}
    return {**kept, "event": "allow", "capture": "pre_hook_only"}


def test_an_honest_run_verifies_and_says_what_it_does_not_establish(ticket, command):
    verdict = evidence.verify(ticket.path, pubkey=ticket.public)
    assert verdict and verdict.sealed
    assert verdict.signed_through == len(ticket.entries) - 1
    assert (verdict.nodes, verdict.actions_checked, verdict.denials) == (4, 5, 7)
    assert [gap.reason for gap in verdict.not_established] == ["no_head", "approver_asserted"]

    code, text = command("verify", "ticket-812")
    assert (code, text.splitlines()[-1]) == (0, "OK")
    assert "no key was given" in text
    code, text = command("verify", ticket.path, "--pubkey", ticket.public, "--json")
    assert (code, json.loads(text)["head"]) == (0, ticket.entries[-1]["hash"])


CHANGES = {
    "edited": lambda e, other: e[6].update(ts=e[5]["ts"]),
    "removed": lambda e, other: e.pop(6),
    "reordered": lambda e, other: e.insert(6, e.pop(7)),
    "inserted": lambda e, other: e.insert(6, e[2]),
    "another run's": lambda e, other: e.__setitem__(slice(6, None), other[6:]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("bundled", [False, True])
def test_a_changed_entry_is_named(ticket, tmp_path, command, change, bundled):
    other = list(make.play(tmp_path / "other").root.audit_log())
    evidence.export(ticket.path, "b.json")
    bundle = json.loads(Path("b.json").read_bytes())
    CHANGES[change](bundle["entries"], other)
    lines = [bundle] if bundled else bundle["entries"]
    Path("changed").write_bytes(b"\n".join(map(forge.canonical, lines)))

    assert failures(evidence.verify("changed", pubkey=ticket.public)) == [("integrity", 6)]
    code, text = command("verify", "changed", "--pubkey", ticket.public)
    assert code == 2 and "TAMPERED" in text and "entry 6:" in text


def test_no_single_changed_byte_goes_unnoticed(ticket):
    text = ticket.path.read_bytes()
    for place in range(0, len(text), 37):
        changed = text[:place] + bytes([text[place] ^ 1]) + text[place + 1 :]
        assert not evidence.verify(changed, pubkey=ticket.public), place


def test_a_cut_tail_fails_unless_the_run_is_said_to_be_open(ticket):
    for length in range(2, len(ticket.entries)):
        cut = ticket.entries[:length]
        assert failures(evidence.verify(cut, pubkey=ticket.public)) == [
            ("missing_seal", length - 1)
        ]
    verdict = evidence.verify(ticket.entries[:9], pubkey=ticket.public, open=True)
    assert verdict and verdict.signed_through == 1
    assert {"unsigned_tail", "open_tail"} <= {gap.reason for gap in verdict.not_established}


def test_a_bundle_is_held_to_its_anchor(ticket):
    evidence.export(ticket.path, "b.json")
    bundle = json.loads(Path("b.json").read_bytes())
    assert evidence.verify(bundle, pubkey=ticket.public)
    cut = bundle["entries"][:9]
    moved = {**bundle["anchor"], "seq": 8, "head": cut[-1]["hash"]}
    for change in ({"entries": cut}, {"anchor": None}, {"entries": cut, "anchor": moved}):
        verdict = evidence.verify(bundle | change, pubkey=ticket.public, open=True)
        assert failures(verdict) == [("integrity(anchor)", None)]


def test_a_wholesale_rehash_passes_only_without_the_key(ticket):
    ticket.first("spawn")["task"] = "something else"
    rehashed, last = forge.rechained(ticket.entries), len(ticket.entries) - 1
    assert evidence.verify(rehashed)
    verdict = evidence.verify(rehashed, pubkey=ticket.public)
    assert failures(verdict) == [("integrity(signature)", last)]


def test_stripping_the_signatures_or_the_format_does_not_help(ticket):
    bare = ticket.entries[:1]
    assert failures(evidence.verify(bare, pubkey=ticket.public, open=True)) == [("unsigned", 0)]
    foreign = forge.rechained({**entry, "v": 1} for entry in ticket.entries)
    assert ("unsigned", None) in failures(evidence.verify(foreign, pubkey=ticket.public))


def test_a_wrong_key_fails_even_in_an_open_run(ticket):
    wrong = evidence.keygen("other.key")
    last = len(ticket.entries) - 1
    assert failures(evidence.verify(ticket.path, pubkey=wrong)) == [("wrong_key", last)]
    assert failures(evidence.verify(ticket.entries[:9], pubkey=wrong, open=True)) == [
        ("wrong_key", 1)
    ]
    assert evidence.verify(ticket.path, pubkey=[wrong, ticket.public])
    evidence.export(ticket.path, "b.json")
    assert failures(evidence.verify("b.json", pubkey=wrong)) == [("integrity(anchor)", None)]


def test_a_retained_head_exposes_the_key_holder(ticket):
    head, last = ticket.entries[-1]["hash"], len(ticket.entries) - 1
    assert evidence.verify(ticket.path, head=head)
    assert not evidence.verify(ticket.path, head=ticket.entries[5]["hash"])
    assert evidence.verify(ticket.path, head=ticket.entries[5]["hash"], open=True)
    ticket.first("spawn")["task"] = "something else"
    forged = forge.rechained(ticket.entries, ticket.key)
    assert evidence.verify(forged, pubkey=ticket.public)
    verdict = evidence.verify(forged, pubkey=ticket.public, head=head)
    assert failures(verdict) == [("expected_head_mismatch", last)]


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize(
    "reason", ["budget_exhausted", "revoked", "ceiling_exceeded", "scope_not_granted"]
)
def test_a_correctly_signed_allow_that_must_be_denied_fails(ticket, reason, redact):
    evidence.export(ticket.path, "b.json", redact=redact)
    bundle = json.loads(Path("b.json").read_bytes())
    seq = ticket.first("deny", reason=reason)["seq"]
    bundle["entries"][seq] = as_allow(bundle["entries"][seq])
    verdict = evidence.verify(forge.resigned(bundle, ticket.key), pubkey=ticket.public)
    assert failures(verdict) == [("containment", seq)]
    assert reason in verdict.failures[0].detail


def widen(ticket):
    spawn = ticket.first("spawn", agent="summarizer")
    spawn["granted"]["scopes"].append("pay.refund")
    return "monotonicity", spawn


def outlive(ticket):
    allow = ticket.first("allow", tool="send_email")
    for entry in ticket.entries[allow["seq"] :]:
        entry["ts"] = entry["ts"].replace("2026", "2027")
    return "containment", allow


def skip_approval(ticket):
    ticket.first("approve")["event"] = "reject"
    return "containment", ticket.first("allow", context={"spend": 640})


def mail_outside(ticket):
    allow = ticket.first("allow", tool="send_email")
    allow["args"]["to"] = "archive@drop.example"
    return "containment", allow


def swap_arguments(ticket):
    outcome = ticket.first("outcome")
    outcome["invoked_params_hash"] = "0" * 64
    return "params_mismatch", outcome


def claim_anothers_call(ticket):
    outcome = ticket.first("outcome", node="ticket-812:n2")
    outcome["node"] = "ticket-812:n1"
    outcome["call_id"] = outcome["call_id"][:19] + "1" + outcome["call_id"][20:]
    return "cross_ref", outcome


def pose_as_redacted(ticket):
    del ticket.entries[0]["params_salt"]
    return "invalid_root", ticket.entries[0]


@pytest.mark.parametrize(
    "change",
    [
        widen,
        outlive,
        skip_approval,
        mail_outside,
        swap_arguments,
        claim_anothers_call,
        pose_as_redacted,
    ],
)
def test_a_correctly_signed_lie_fails(ticket, change):
    reason, entry = change(ticket)
    verdict = evidence.verify(forge.rechained(ticket.entries, ticket.key), pubkey=ticket.public)
    assert failures(verdict)[0] == (reason, entry["seq"])


def test_changed_arguments_fail_verification_and_do_not_stop_the_run():
    root = Guard.issue("root", Authority({"fs.read"}), audit_path="run.jsonl")
    decision = root.check("fs.read", authorized_params={"path": "a"})
    root.record_outcome(decision.call_id, "returned", invoked_params={"path": "b"}, duration_ms=1)
    assert Guard.open("run.jsonl").check("fs.read")
    assert failures(evidence.verify("run.jsonl")) == [("params_mismatch", 2)]


def test_export_does_not_sign_what_fails(ticket, command):
    ticket.first("spawn")["task"] = "something else"
    Path("forged").write_bytes(b"\n".join(map(forge.canonical, forge.rechained(ticket.entries))))
    with pytest.raises(StoreError, match="signature does not verify"):
        evidence.export("forged", "b.json", redact=True)
    assert command("export", "forged", "-o", "b.json")[0] == 2
    assert sorted(path.name for path in Path().iterdir()) == [".subgrant", "forged"]


@pytest.mark.parametrize("fresh", [False, True])
def test_the_samples_give_their_verdicts(tmp_path, fresh):
    folder = tmp_path if fresh else SAMPLES
    if fresh:
        make.main(folder)

    def verdict(name):
        return evidence.verify(folder / f"{name}.json", pubkey=folder / "signing.pub")

    assert verdict("clean")
    assert failures(verdict("tampered")) == [("integrity", 22)]
    assert failures(verdict("widened")) == [("monotonicity", 5)]
